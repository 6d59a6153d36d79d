// Folds batch norms, scales and shifts into the weights and bias of the matrix op before them.
#include <algorithm>
#include <cmath>

#include "ir/build.h"
#include "ir/ops/pointwise.h"
#include "passes/matrix_op.h"
#include "passes/rules.h"

namespace planish {
namespace {

// If `expr` is a * x + b, where x is input number `x` and a and b do not depend on it: the expression a * x.
std::optional<Expr> linear_part(const Expr& expr, int x) {
  ExprBuilder builder;
  struct Part {
    Term term;
    bool varies;  // With x. Then `term` lacks whatever has been added to it.
  };
  std::vector<Part> parts;
  for (const Instruction& step : expr.code) {
    if (step.dtype != expr.dtype()) return std::nullopt;
    if (step.fn == Fn::kInput) {
      parts.push_back({builder.input(static_cast<int>(step.integer), step.dtype), step.integer == x});
    } else if (step.fn == Fn::kConstant) {
      parts.push_back({builder.real(step.real, step.dtype), false});
    } else if (step.fn == Fn::kNeg) {
      parts.push_back({-parts[step.operands[0]].term, parts[step.operands[0]].varies});
    } else if (step.fn == Fn::kAdd || step.fn == Fn::kSub || step.fn == Fn::kMul || step.fn == Fn::kDiv) {
      const Part a = parts[step.operands[0]];
      const Part b = parts[step.operands[1]];
      if (b.varies && (step.fn == Fn::kDiv || (step.fn == Fn::kMul && a.varies))) return std::nullopt;
      if (a.varies == b.varies || step.fn == Fn::kMul || step.fn == Fn::kDiv) {
        parts.push_back({call(step.fn, a.term, b.term), a.varies || b.varies});
      } else {
        parts.push_back({a.varies ? a.term : step.fn == Fn::kSub ? -b.term : b.term, true});
      }
    } else {
      return std::nullopt;
    }
  }
  if (!parts.back().varies) return std::nullopt;
  return builder.finish(parts.back().term);
}

// Whether `value` is the same at every shape, and varies along `axis` of `result` alone.
bool is_per_channel(const Value* value, const Value* result, int axis) {
  if (!value->constant || !value->constant->fixed()) return false;
  const int own_axis = axis - (result->rank() - value->rank());
  return value->count() == (own_axis < 0 ? 1 : value->shape()[own_axis]);
}

// Weights may be kept in float16, where a scale far from 1 would overflow them or wear away their digits; and an
// infinite one makes NaNs of sums. Such a scale stays in the epilogue. A few tiny ones are only dead channels.
bool is_modest(const Value* scales) {
  if (!scales->constant) return false;
  double largest = 0;
  for (const double scale : scales->constant->tensor().doubles()) {
    if (!std::isfinite(scale)) return false;
    largest = std::max(largest, std::abs(scale));
  }
  return largest >= 0x1p-5 && largest <= 0x1p8;
}

}  // namespace

// a * conv(x, w, bias) + b -> conv(x, a * w, a * bias + b)
Value* fold_affine(Patch& patch, Node& node) {
  const Pointwise* pointwise = node.op.as<Pointwise>();
  if (!pointwise) return nullptr;
  const auto variable = std::find_if(node.inputs.begin(), node.inputs.end(), [](Value* x) { return !x->constant; });
  Value* sums = *variable;
  const std::optional<Expr>* epilogue = epilogue_of(sums);
  if (!epilogue || *epilogue || sums->users.size() != 1 || sums->is_output || sums->type != node.output()->type)
    return nullptr;
  const Node& matrix = *sums->producer;
  const bool is_conv = matrix.op.as<Conv>() != nullptr;
  for (const Value* input : node.inputs)
    if (input != sums && !is_per_channel(input, sums, is_conv ? 1 : sums->rank() - 1)) return nullptr;
  const int x = static_cast<int>(variable - node.inputs.begin());
  const std::optional<Expr> linear = linear_part(pointwise->expr, x);
  Value* weights = matrix.inputs[1];
  Value* bias = matrix.inputs[2];
  const bool scales = linear && linear->code.size() > 1;
  if (!linear || !bias->constant || (scales && !weights->constant)) return nullptr;

  const auto transformed = [&](const Expr& expr, Value* target, int axis) {
    std::vector<Value*> inputs;
    for (Value* input : node.inputs) {
      Shape shape(target->rank(), 1);
      shape[axis] = input->count();
      inputs.push_back(input == sums ? target : reshape(patch.graph(), input, shape));
    }
    return patch.add(Pointwise{expr}, inputs);
  };
  if (scales) {
    if (!is_modest(transformed(*linear, filled(patch.graph(), bias->type, 1), 0))) return nullptr;
    weights = transformed(*linear, weights, is_conv ? 0 : weights->rank() - 1);
  }
  patch.absorb(matrix);
  return patch.add(matrix.op, {matrix.inputs[0], weights, transformed(pointwise->expr, bias, 0)});
}

}  // namespace planish
