// Recognises attention in its pieces, which is also how import lowers the ONNX ops.
#include "ir/ops/attention.h"

#include <cmath>
#include <map>

#include "ir/build.h"
#include "ir/ops/matmul.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/softmax.h"
#include "ir/ops/view.h"
#include "passes/formula.h"
#include "passes/matrix_op.h"
#include "passes/rules.h"

namespace planish {
namespace {

constexpr int kMostNodes = 16;  // Between the two products, and before either; this bounds the search.
constexpr double kLowest = std::numeric_limits<float>::lowest();

// One thing that is done to the scores.
struct Edit {
  enum class Kind { kScale, kAdd, kFillUnless, kFillIf } kind;
  double number = 0;  // The factor, or what is filled in.
  Value* operand = nullptr;
  Shape shape;  // Of the scores at that point.
};

struct Scores {
  const Node* product;
  std::vector<Edit> edits;
};

Layout transposed(const Shape& shape) {
  Layout layout = Layout::dense(shape);
  std::swap(layout.shape.back(), layout.shape.end()[-2]);
  std::swap(layout.strides.back(), layout.strides.end()[-2]);
  return layout;
}

// The leading axes of `batch`, and the last two of `matrix`.
Shape batch_of(Shape batch, const Shape& matrix) {
  std::copy(matrix.end() - 2, matrix.end(), batch.end() - 2);
  return batch;
}

// What a view reads, if it only regroups the leading axes of `shape`.
Value* regrouped(const Formula& f, const Shape& shape) {
  const Node* view = f.made_by<View>();
  if (!view) return nullptr;
  Value* source = view->inputs[0];
  const bool same = view->output()->shape() == shape && view->op.as<View>()->layout.is_dense() && source->rank() >= 2 &&
                    source->count() == element_count(shape) && batch_of(source->shape(), shape) == source->shape();
  return same ? source : nullptr;
}

struct Scaled {
  Formula x;
  double factor;
};

std::optional<Scaled> scaled(const Formula& f) {
  const auto by = [](const Formula& x, double factor) {
    return std::isnormal(static_cast<float>(factor)) ? std::optional(Scaled{x, factor}) : std::nullopt;
  };
  if (f.is(Fn::kDiv)) return by(f[0], 1 / f[1].scalar().value_or(NAN));
  return f.either_way(Fn::kMul, [&](const Formula& x, const Formula& c) { return by(x, c.scalar().value_or(NAN)); });
}

std::optional<Scores> scores_of(const Formula& f, const Shape& shape, int& budget) {
  if (--budget < 0) return std::nullopt;
  const auto after = [&](const Formula& before, Edit::Kind kind, double number, Value* operand) {
    std::optional<Scores> scores =
        operand || kind == Edit::Kind::kScale ? scores_of(before, shape, budget) : std::nullopt;
    if (scores) scores->edits.push_back({kind, number, operand, shape});
    return scores;
  };
  if (const Node* product = f.made_by<MatMul>()) {
    if (product->op.as<MatMul>()->epilogue || product->output()->shape() != shape) return std::nullopt;
    if (is_zeros(product->inputs[2])) return Scores{product};
    return Scores{product, {{Edit::Kind::kAdd, 0, product->inputs[2], shape}}};
  }
  if (Value* source = regrouped(f, shape)) return scores_of(Formula(source), source->shape(), budget);
  if (const std::optional<Scaled> product = scaled(f))
    return after(product->x, Edit::Kind::kScale, product->factor, nullptr);
  if (f.is(Fn::kSelect)) {
    if (const std::optional<double> fill = f[2].scalar())
      return after(f[1], Edit::Kind::kFillUnless, *fill, f[0].value());
    if (const std::optional<double> fill = f[1].scalar()) return after(f[2], Edit::Kind::kFillIf, *fill, f[0].value());
  }
  return f.either_way(Fn::kAdd,
                      [&](const Formula& x, const Formula& y) { return after(x, Edit::Kind::kAdd, 0, y.value()); });
}

// Adding a number is as good as filling it in, if it is so low that it absorbs any score. If nothing else masks them, a
// fill that leaves no weight beside any score in use (-1e4, float16's lowest) does just what the lowest float does.
bool make_fills_absorbing(std::vector<Edit>& edits) {
  const auto masks = std::count_if(edits.begin(), edits.end(), [](const Edit& edit) { return edit.operand; });
  for (Edit& edit : edits) {
    if (edit.kind == Edit::Kind::kScale || edit.kind == Edit::Kind::kAdd || edit.number <= -1e30) continue;
    if (masks > 1 || &edit != &edits.back() || !(edit.number <= -1e4)) return false;
    edit.number = kLowest;
  }
  return true;
}

// select(isnan(x), 0, x)
bool zeroes_nan(const Formula& f) {
  return f.is(Fn::kSelect) && f[1].scalar() == 0 && f[0].is(Fn::kNot) && f[0][0].is(Fn::kEqual) && f[0][0][0] == f[2] &&
         f[0][0][1] == f[2];
}

// The result of a Softmax that x is the transpose of, or null. A single weight needs no view to be that.
Value* transposed_softmax(Value* x) {
  const Node* view = Formula(x).made_by<View>();
  Value* source = view ? view->inputs[0] : x;
  if (!Formula(source).made_by<Softmax>() || source->rank() < 2) return nullptr;
  const Layout wanted = transposed(source->shape());
  return (view ? view->op.as<View>()->layout : Layout::dense(x->shape())) == wanted ? source : nullptr;
}

// The nodes from `first` up to `last`, unless something else needs one of them.
std::optional<std::vector<const Node*>> nodes_between(const Node* first, const Node* last) {
  std::vector<const Node*> nodes = {first};
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes.size() > kMostNodes || nodes[i]->output()->is_output) return std::nullopt;
    for (const Node* user : nodes[i]->output()->users)
      if (user != last && std::find(nodes.begin(), nodes.end(), user) == nodes.end()) nodes.push_back(user);
  }
  return nodes;
}

// x without the scalar factors among the views that lead to it, which go into `scale`.
Value* unscaled(Graph& graph, Value* x, double& scale, int budget = kMostNodes) {
  if (budget == 0) return x;
  const Formula f(x);
  if (const std::optional<Scaled> product = scaled(f);
      product && product->x.value() && product->x.value()->shape() == x->shape()) {
    scale *= product->factor;
    return unscaled(graph, product->x.value(), scale, budget - 1);
  }
  x = f.value();
  if (!produced_by<View>(x)) return x;
  Value* source = unscaled(graph, x->producer->inputs[0], scale, budget - 1);
  return source == x->producer->inputs[0] ? x : graph.add(x->producer->op, {source});
}

// x, which broadcasts to the leading axes of `from`, for those of `to`.
Value* rebatched(Graph& graph, Value* x, const Shape& from, const Shape& to) {
  Shape shape = x->shape();
  shape.insert(shape.begin(), from.size() - shape.size(), 1);
  x = reshape(graph, x, shape);
  return from == to ? x : reshape(graph, broadcast(graph, x, batch_of(from, shape)), batch_of(to, shape));
}

// All the edits as one addend. Null if they only scale.
Value* mask_of(Graph& graph, std::span<const Edit> edits, const Shape& shape) {
  Value* mask = nullptr;
  for (const Edit& edit : edits) {
    if (!edit.operand) {
      if (mask) mask = pointwise(graph, {mask}, [&](std::span<const Term> x) { return x[0] * edit.number; });
      continue;
    }
    Value* operand = rebatched(graph, edit.operand, edit.shape, shape);
    if (edit.kind == Edit::Kind::kAdd) {
      operand = cast(graph, operand, DType::kFloat32);
      mask = mask ? pointwise(graph, {mask, operand}, [](std::span<const Term> x) { return x[0] + x[1]; }) : operand;
      continue;
    }
    mask = pointwise(graph, {operand, mask ? mask : filled(graph, {DType::kFloat32, {}}, 0)},
                     [&](std::span<const Term> x) {
                       const Term fill = x[1].constant(edit.number);
                       return edit.kind == Edit::Kind::kFillIf ? select(x[0], fill, x[1]) : select(x[0], x[1], fill);
                     });
  }
  return mask;
}

}  // namespace

// softmax(q * k, scaled and masked) * v -> attention(q, k, v, mask), and the same with the last product transposed
Value* fuse_attention(Patch& patch, Node& node) {
  const MatMul* matmul = node.op.as<MatMul>();
  if (!matmul || matmul->epilogue || !computes_as_float32(node.output()->dtype())) return nullptr;
  Value* weights = transposed_softmax(node.inputs[1]);
  const bool flipped = weights != nullptr;
  if (!flipped) weights = node.inputs[0];
  const Shape result = flipped ? transposed(node.output()->shape()).shape : node.output()->shape();

  Attention op;
  Formula f(weights);
  Shape shape = weights->shape();
  if (Value* source = regrouped(f, shape)) f = Formula(source), shape = source->shape();
  if ((op.zeroes_nan = zeroes_nan(f))) f = f[2];
  const Node* softmax = f.made_by<Softmax>();
  if (!softmax || softmax->output()->shape() != shape || softmax->op.as<Softmax>()->log ||
      softmax->op.as<Softmax>()->axis + 1 != shape.size())
    return nullptr;
  int budget = kMostNodes;
  std::optional<Scores> scores = scores_of(Formula(softmax->inputs[0]), shape, budget);
  if (!scores || !make_fills_absorbing(scores->edits)) return nullptr;
  const Node& first = *scores->product;
  const std::optional<std::vector<const Node*>> between = nodes_between(&first, &node);
  if (!between || batch_of(result, weights->shape()) != weights->shape() || !is_zeros(node.inputs[2]) ||
      first.inputs[0]->count() == 0 || weights->count() == 0 || node.output()->count() == 0 ||
      std::max(first.inputs[0]->shape().back(), result.back()) > Attention::kLargestHead)
    return nullptr;

  // Where the heads are apart from the batch, operands are strided and masks broadcast: the most axes suit best.
  for (const Edit& edit : scores->edits) {
    if (edit.shape.size() > shape.size()) shape = edit.shape;
    if (!edit.operand) op.scale *= edit.number;
  }
  for (const Node* absorbed : *between) patch.absorb(*absorbed);
  Graph& graph = patch.graph();
  const auto flipped_if = [&](bool flips, Value* x) { return flips ? view(graph, x, transposed(x->shape())) : x; };
  const auto factor = [&](int side) {
    return rebatched(graph, flipped_if(side == 1, unscaled(graph, first.inputs[side], op.scale)),
                     first.output()->shape(), shape);
  };
  std::vector<Value*> inputs = {
      factor(0), factor(1),
      rebatched(graph, flipped_if(flipped, node.inputs[flipped ? 0 : 1]), weights->shape(), shape)};
  if (Value* mask = mask_of(graph, scores->edits, shape)) inputs.push_back(mask);
  return flipped_if(flipped, reshape(graph, graph.add(op, inputs), result));
}

// Drops masks of zeros, which exporters write where a model is given none, and lets layers share equal masks.
void tidy_masks(Graph& graph, Rewrites& rewrites) {
  std::map<Digest, bool> zeros;
  std::map<std::pair<std::string, std::vector<Value*>>, Value*> computed;
  for (Node* node : graph.sorted_nodes()) {
    if (rewrites.exhausted() || !node->op.as<Attention>() || node->inputs.size() == Attention::kMask) continue;
    Value* mask = node->inputs[Attention::kMask];
    if (mask->constant) {
      const auto [known, added] = zeros.try_emplace(mask->constant->id());
      if (added) known->second = is_zeros(mask);
      if (!known->second) continue;
      graph.replace(node->output(), Patch(graph, *node).add(node->op, {node->inputs.begin(), node->inputs.end() - 1}));
      rewrites.add("tidy_masks", *node);
    } else if (produced_by<Pointwise>(mask)) {
      Value* same = computed.try_emplace({mask->producer->op.text(), mask->producer->inputs}, mask).first->second;
      if (same == mask) continue;
      graph.replace(mask, same);
      rewrites.add("tidy_masks", *node);
    }
  }
}

}  // namespace planish
