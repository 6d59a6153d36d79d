// Recognises LayerNorm and RMSNorm in their pieces, which is also how import lowers the ONNX ops.
#include <numeric>

#include "ir/build.h"
#include "ir/ops/norm.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/reduce.h"
#include "passes/formula.h"
#include "passes/rules.h"

namespace planish {
namespace {

struct Match {
  Norm op;
  Value* x = nullptr;
  int axis = 0;
  const Node* squares = nullptr;  // Their mean.
  Value* scale = nullptr;
  Value* bias = nullptr;
};

const Node* mean_of_one_axis(const Formula& f) {
  const Node* node = f.made_by<Reduce>();
  const Reduce* reduce = node ? node->op.as<Reduce>() : nullptr;
  return reduce && reduce->kind == Reduce::Kind::kMean && reduce->axes.size() == 1 ? node : nullptr;
}

bool is_mean(const Formula& f, const Formula& x, int axis) {
  const Node* mean = mean_of_one_axis(f);
  return mean && mean->op.as<Reduce>()->axes[0] == axis && Formula(mean->inputs[0]) == x;
}

bool is_centred(const Formula& f, int axis) { return f.is(Fn::kSub) && is_mean(f[1], f[0], axis); }

// sqrt(mean(y * y) + epsilon), where y is x or x - mean(x).
std::optional<Match> deviation(const Formula& f) {
  if (!f.is(Fn::kSqrt)) return std::nullopt;
  return f[0].either_way(Fn::kAdd, [](const Formula& variance, const Formula& addend) -> std::optional<Match> {
    const Node* mean = mean_of_one_axis(variance);
    const std::optional<double> epsilon = addend.scalar();
    if (!mean || !epsilon) return std::nullopt;
    const Formula square(mean->inputs[0]);
    if (!square.is(Fn::kMul) || square[0] != square[1]) return std::nullopt;
    const int axis = mean->op.as<Reduce>()->axes[0];
    const bool centred = is_centred(square[0], axis);
    Value* x = (centred ? square[0][0] : square[0]).value();
    if (!x || x->shape() != mean->inputs[0]->shape()) return std::nullopt;
    return Match{{*epsilon, centred}, x, axis, mean};
  });
}

std::optional<Match> inverse_deviation(const Formula& f) {
  return f.is(Fn::kDiv) && f[0].scalar() == 1 ? deviation(f[1]) : std::nullopt;
}

std::optional<Match> standardised(const Formula& f) {
  const auto of = [](const Formula& y, std::optional<Match> match) {
    const bool same =
        match && (match->op.centred ? is_centred(y, match->axis) && y[0] == Formula(match->x) : y == Formula(match->x));
    return same ? match : std::nullopt;
  };
  if (f.is(Fn::kDiv)) return of(f[0], deviation(f[1]));
  return f.either_way(Fn::kMul,
                      [&](const Formula& y, const Formula& factor) { return of(y, inverse_deviation(factor)); });
}

// The match, with `member` set to a weight that has an element for each place along the axis.
std::optional<Match> with(std::optional<Match> match, Value* Match::*member, const Formula& f) {
  Value* vector = f.value();
  if (!match || !vector || !vector->constant || !vector->constant->fixed()) return std::nullopt;
  const int own_axis = match->axis - (match->x->rank() - vector->rank());
  const int64_t length = match->x->shape()[match->axis];
  if (own_axis < 0 || vector->shape()[own_axis] != length || vector->count() != length) return std::nullopt;
  (*match).*member = vector;
  return match;
}

std::optional<Match> scaled(const Formula& f, std::optional<Match> (*rest)(const Formula&) = standardised) {
  return f.either_way(Fn::kMul,
                      [&](const Formula& y, const Formula& scale) { return with(rest(y), &Match::scale, scale); });
}

// As TensorFlow writes it: x * a + (bias - mean(x) * a), where a = scale / deviation.
std::optional<Match> expanded(const Formula& product, const Formula& shift) {
  if (!shift.is(Fn::kSub)) return std::nullopt;
  return product.either_way(Fn::kMul, [&](const Formula& x, const Formula& a) -> std::optional<Match> {
    const std::optional<Match> match = scaled(a, inverse_deviation);
    if (!match || !match->op.centred || x != Formula(match->x)) return std::nullopt;
    const auto times_a = [&](const Formula& mean, const Formula& b) { return b == a && is_mean(mean, x, match->axis); };
    return shift[1].either_way(Fn::kMul, times_a) ? with(match, &Match::bias, shift[0]) : std::nullopt;
  });
}

std::optional<Match> match_norm(Value* result) {
  const Formula f(result);
  const auto shifted = [](const Formula& y, const Formula& bias) { return with(scaled(y), &Match::bias, bias); };
  std::optional<Match> match = f.either_way(Fn::kAdd, shifted);
  if (!match) match = f.either_way(Fn::kAdd, expanded);
  if (!match) match = scaled(f);
  const bool fits = match && match->x->shape() == result->shape() && result->count() > 0 &&
                    computes_as_float32(result->dtype()) && result->shape()[match->axis] <= Norm::kLongest;
  return fits ? match : std::nullopt;
}

}  // namespace

// (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + bias -> norm(x, scale, bias)
Value* fuse_norm(Patch& patch, Node& node) {
  Value* result = node.output();
  const std::optional<Match> match = node.op.as<Pointwise>() ? match_norm(result) : std::nullopt;
  if (!match) return nullptr;
  // The bias may be yet to come.
  if (!match->bias && !result->is_output && result->users.size() == 1 && match_norm(result->users[0]->output()))
    return nullptr;

  patch.absorb(*match->squares);
  Graph& graph = patch.graph();
  const Shape length = {result->shape()[match->axis]};
  const auto vector = [&](Value* weight) {
    return weight ? cast(graph, reshape(graph, weight, length), DType::kFloat32)
                  : filled(graph, {DType::kFloat32, length}, 0);
  };
  // Moves one axis to the place of another.
  const auto moved = [&](Value* x, int from, int to) {
    std::vector<int> order(x->rank());
    std::iota(order.begin(), order.end(), 0);
    order.erase(order.begin() + from);
    order.insert(order.begin() + to, from);
    return transpose(graph, x, order);
  };
  const int last = result->rank() - 1;
  Value* rows = graph.add(match->op, {moved(match->x, match->axis, last), vector(match->scale), vector(match->bias)});
  return cast(graph, moved(rows, last, match->axis), result->dtype());
}

// norm(x + y) -> norm(x, residual y), where no matrix op has taken the sum
Value* fuse_norm_residual(Patch& patch, Node& node) {
  if (!node.op.as<Norm>() || node.inputs.size() > Norm::kResidual) return nullptr;
  Value* sum = node.inputs[0];
  const Pointwise* pointwise = produced_by<Pointwise>(sum);
  if (!pointwise || !sum->read_only_by(&node)) return nullptr;
  const std::vector<Value*>& terms = sum->producer->inputs;
  if (pointwise->expr.code.size() != 3 || pointwise->expr.code[2].fn != Fn::kAdd || terms.size() != 2 ||
      terms[0]->type != sum->type || terms[1]->type != sum->type)
    return nullptr;
  patch.absorb(*sum->producer);
  return patch.add(node.op, {terms[0], node.inputs[1], node.inputs[2], terms[1]});
}

}  // namespace planish
