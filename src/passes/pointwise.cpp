// Rewrites that join pointwise expressions to each other and to matrix ops.
#include "ir/ops/pointwise.h"

#include "ir/build.h"
#include "ir/epilogue.h"
#include "ir/ops/concat.h"
#include "ir/ops/view.h"
#include "passes/fused_expr.h"
#include "passes/matrix_op.h"
#include "passes/rules.h"

namespace planish {
namespace {

// Scalars that were written in no longer widen the shape, and may have been all there was.
Value* add_fused(Patch& patch, const FusedExpr& fused, Term result, const Shape& shape) {
  const Expr expr = fused.finish(result);
  Value* value = expr.is_identity() ? fused.inputs()[0] : patch.add(Pointwise{expr}, fused.inputs());
  return broadcast(patch.graph(), value, shape);
}

// Whether `value` is a matrix op's result, merely rearranged, that only `reader` needs.
bool leads_to_matrix_op(const Value* value, const Node* reader) {
  while (value->read_only_by(reader) && produced_by<View>(value)) {
    reader = value->producer;
    if (reader->inputs[0]->count() != value->count()) return false;
    value = reader->inputs[0];
  }
  return value->read_only_by(reader) && epilogue_of(value);
}

bool is_unary(const Node& node) {
  return node.op.as<Pointwise>() && node.inputs.size() == 1 && node.inputs[0]->type == node.output()->type;
}

// What `layout` picks from x broadcast to `shape`, without the axes along which that repeats.
std::optional<Layout> view_of_operand(const Layout& layout, const Value* x, const Shape& shape) {
  std::optional<Layout> picked = compose(layout, Layout::dense(x->shape()).broadcast_to(shape));
  if (picked && x->shape() != shape)
    for (int axis = 0; axis < picked->rank(); ++axis)
      if (picked->strides[axis] == 0) picked->shape[axis] = 1;
  return picked;
}

}  // namespace

// Writes scalars in, reads each tensor once, and drops an expression that does nothing.
Value* tidy_pointwise(Patch& patch, Node& node) {
  const Pointwise* pointwise = node.op.as<Pointwise>();
  if (!pointwise) return nullptr;
  FusedExpr fused;
  const Term result = fused.apply(pointwise->expr, node.inputs);
  if (fused.inputs().size() == node.inputs.size() && !pointwise->expr.is_identity()) return nullptr;
  return add_fused(patch, fused, result, node.output()->shape());
}

// f(g(x), y) -> (f . g)(x, y)
Value* merge_pointwise(Patch& patch, Node& node) {
  const Pointwise* outer = node.op.as<Pointwise>();
  if (!outer) return nullptr;
  for (const Value* input : node.inputs) {
    const Pointwise* inner = produced_by<Pointwise>(input);
    // A result that is broadcast would be computed many times over.
    if (!inner || !input->read_only_by(&node) || input->shape() != node.output()->shape()) continue;
    FusedExpr fused;
    const Term result = fused.apply(outer->expr, node.inputs, input, fused.apply(inner->expr, input->producer->inputs));
    if (!fused.fits(result)) continue;
    patch.absorb(*input->producer);
    return add_fused(patch, fused, result, node.output()->shape());
  }
  return nullptr;
}

// f(view(conv(x))) -> view(f(conv(x)))
Value* lift_pointwise_above_view(Patch& patch, Node& node) {
  if (!is_unary(node)) return nullptr;
  const Value* input = node.inputs[0];
  if (!produced_by<View>(input) || !leads_to_matrix_op(input, &node)) return nullptr;
  return patch.add(input->producer->op, {patch.add(node.op, input->producer->inputs)});
}

// f(view(a * b), y) -> view(f(a * b, y viewed the other way)), as where a residual follows a reshaped Gemm
Value* lift_residual_above_view(Patch& patch, Node& node) {
  const auto at_hand = [&](const Value* input) { return epilogue_of(input) && input->read_only_by(&node); };
  if (!node.op.as<Pointwise>() || std::any_of(node.inputs.begin(), node.inputs.end(), at_hand)) return nullptr;
  const Value* result = node.output();
  if (result->count() == 0) return nullptr;  // An empty view says nothing of where elements go.
  for (const Value* viewed : node.inputs) {
    const View* own = produced_by<View>(viewed);
    if (!own || viewed->type != result->type || !leads_to_matrix_op(viewed, &node)) continue;
    Value* product = viewed->producer->inputs[0];
    const std::optional<Layout> undo = inverse(own->layout, product->shape());
    const auto follows = [&](const Value* input) { return view_of_operand(*undo, input, result->shape()).has_value(); };
    if (!produced_by<MatMul>(product) || !undo || !std::all_of(node.inputs.begin(), node.inputs.end(), follows))
      continue;
    std::vector<Value*> inputs = node.inputs;
    for (Value*& input : inputs)
      input = input == viewed ? product : view(patch.graph(), input, *view_of_operand(*undo, input, result->shape()));
    return patch.add(*own, {patch.add(node.op, inputs)});
  }
  return nullptr;
}

// f(concat(conv(x), conv(y))) -> concat(f(conv(x)), f(conv(y)))
Value* lift_pointwise_above_concat(Patch& patch, Node& node) {
  if (!is_unary(node)) return nullptr;
  const Value* input = node.inputs[0];
  if (!produced_by<Concat>(input) || !input->read_only_by(&node)) return nullptr;
  std::vector<Value*> parts = input->producer->inputs;
  for (const Value* part : parts)
    if (part->users.size() != 1 || !leads_to_matrix_op(part, input->producer)) return nullptr;
  for (Value*& part : parts) part = patch.add(node.op, {part});
  return patch.add(input->producer->op, parts);
}

// view(f(x, y)) -> f(view(x), view(y)), where the views of f(x, y) would each be copied or read by an expression
// anyway, and pick no more than there is.
Value* lift_view_above_pointwise(Patch& patch, Node& node) {
  const View* own = node.op.as<View>();
  if (!own || !produced_by<Pointwise>(node.inputs[0]) || node.inputs[0]->is_output) return nullptr;
  const Value* result = node.inputs[0];
  const Node& pointwise = *result->producer;
  constexpr size_t kMostViews = 8;
  if (result->users.size() > kMostViews) return nullptr;

  int64_t picked = 0;
  for (const Node* user : result->users) {
    const View* view = user->op.as<View>();
    if (!view || view->layout.count() == 0) return nullptr;
    picked += view->layout.count();
    for (const Node* reader : user->output()->users)
      if (!reader->op.as<Pointwise>() && !reader->op.as<Concat>()) return nullptr;
    for (const Value* input : pointwise.inputs)
      if (!view_of_operand(view->layout, input, result->shape())) return nullptr;
  }
  const auto whole = [&](const Value* input) { return input->shape() == result->shape(); };
  if (picked > result->count() || std::none_of(pointwise.inputs.begin(), pointwise.inputs.end(), whole)) return nullptr;

  patch.absorb(pointwise);
  std::vector<Value*> inputs;
  for (Value* input : pointwise.inputs)
    inputs.push_back(view(patch.graph(), input, *view_of_operand(own->layout, input, result->shape())));
  return patch.add(pointwise.op, inputs);
}

// f(conv(x), y) -> conv(x, y) with f as its epilogue
Value* fuse_epilogue(Patch& patch, Node& node) {
  const Pointwise* pointwise = node.op.as<Pointwise>();
  if (!pointwise) return nullptr;
  // Of two matrix ops, the later one takes it: the other's result is then ready, and need not wait.
  std::vector<Value*> candidates;
  for (Value* input : node.inputs)
    if (epilogue_of(input) && input->read_only_by(&node) && input->type == node.output()->type)
      candidates.push_back(input);
  if (candidates.empty()) return nullptr;
  Value* sums = *std::max_element(candidates.begin(), candidates.end(), [](const Value* a, const Value* b) {
    return a->producer->position < b->producer->position;
  });
  const Node& matrix = *sums->producer;

  FusedExpr fused;
  Term result = fused.read(sums);
  if (const std::optional<Expr>& earlier = *epilogue_of(sums)) {
    std::vector<Value*> operands = {sums};
    operands.insert(operands.end(), matrix.inputs.begin() + kEpilogueOperands, matrix.inputs.end());
    result = fused.apply(*earlier, operands);
  }
  result = fused.apply(pointwise->expr, node.inputs, sums, result);
  const Expr epilogue = fused.finish(result);
  // Matrix kernels compute in float32 alone.
  const auto suits = [&](const Instruction& step) {
    return step.fn != Fn::kCast && (step.dtype == sums->dtype() || (step.dtype == DType::kBool && step.fn > Fn::kCast));
  };
  const auto same_type = [&](const Value* operand) { return operand->dtype() == sums->dtype(); };
  if (!fused.fits(result) || magnifies_rounding(epilogue) ||
      !std::all_of(epilogue.code.begin(), epilogue.code.end(), suits) ||
      !std::all_of(fused.inputs().begin(), fused.inputs().end(), same_type))
    return nullptr;

  std::vector<Value*> inputs(matrix.inputs.begin(), matrix.inputs.begin() + kEpilogueOperands);
  inputs.insert(inputs.end(), fused.inputs().begin() + 1, fused.inputs().end());
  patch.absorb(matrix);
  return patch.add(with_epilogue(matrix.op, epilogue), inputs);
}

}  // namespace planish
