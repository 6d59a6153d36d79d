// Normalisation. Statistics are taken in float32 or wider.
#include "import/onnx/ops/normalization.h"

#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

using Kind = Reduce::Kind;

Wire inverse_deviation(Wire variance, double epsilon) {
  return map({variance}, [&](Terms v) { return 1 / call(Fn::kSqrt, v[0] + epsilon); });
}

struct Moments {
  Wire mean;
  Wire centred;
  Wire variance;
};

Moments moments(Wire input, const Shape& axes) {
  const Wire x = input.widened();
  const Wire mean = x.reduce(Kind::kMean, axes);
  const Wire centred = x - mean;
  return {mean, centred, (centred * centred).reduce(Kind::kMean, axes)};
}

Wire standardized(Wire x, const Shape& axes, double epsilon) {
  const Moments m = moments(x, axes);
  return (m.centred * inverse_deviation(m.variance, epsilon)).cast(x.dtype());
}

Wire scale_and_shift(Wire x, Wire scale, Wire shift) {
  return map({x, scale.cast(x.dtype()), shift.cast(x.dtype())}, [](Terms t) { return t[0] * t[1] + t[2]; });
}

// Input `index`, with a value for each channel of x, shaped to broadcast against it.
Wire per_channel(OnnxNode& n, int index, Wire x) {
  const Wire values = n.input(index);
  if (x.rank() == 1) return values.scalar();
  // With spatial = 0, before opset 9, there is a value for each position too.
  if (values.shape() == x.extents(1, x.rank())) return values.unsqueeze(0);
  return values.of_shape({x.extent(1)}, fmt::format("input {}", index)).along(1, x.rank());
}

void batch_normalization(OnnxNode& n) {
  const Wire x = n.input(0);
  const auto parameter = [&](int index) { return per_channel(n, index, x).cast(x.filled({}, 0).widened().dtype()); };
  Wire mean = parameter(3);
  Wire variance = parameter(4);
  if (n.flag("training_mode")) {
    const Moments batch = moments(x, joined({0}, axis_range(2, x.rank())));
    const double momentum = n.real("momentum", 0.9F);
    n.set(1, (mean * momentum + batch.mean * (1 - momentum)).flatten().cast(n.input(3).dtype()));
    n.set(2, (variance * momentum + batch.variance * (1 - momentum)).flatten().cast(n.input(4).dtype()));
    mean = batch.mean;
    variance = batch.variance;
  } else if (n.wants(1)) {
    fail("it returns statistics, as in training: call model.eval() before the export");
  }
  const double epsilon = n.real("epsilon", 1e-5F);
  const Wire scale = map({parameter(1), variance}, [&](Terms t) { return t[0] / call(Fn::kSqrt, t[1] + epsilon); });
  n.set(scale_and_shift(x, scale, map({parameter(2), mean, scale}, [](Terms t) { return t[0] - t[1] * t[2]; })));
}

void instance_normalization(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire y = standardized(x, axis_range(x.axis(2), x.rank()), n.real("epsilon", 1e-5F));
  n.set(scale_and_shift(y, per_channel(n, 1, x), per_channel(n, 2, x)));
}

void group_normalization(OnnxNode& n) {
  const Wire x = n.input(0);
  const int64_t groups = n.integer("num_groups");
  if (groups < 1 || x.extent(1) % groups != 0) fail("{} channels cannot form {} groups", x.extent(1), groups);
  const Wire grouped = x.reshape({x.extent(0), groups, element_count(x.extents(1, x.rank())) / groups});
  const Wire y = standardized(grouped, {2}, n.real("epsilon", 1e-5F));
  // Before opset 21, scale and bias have a value for each group.
  if (n.opset() < 21) return n.set(scale_and_shift(y, per_channel(n, 1, y), per_channel(n, 2, y)).reshape(x.shape()));
  n.set(scale_and_shift(y.reshape(x.shape()), per_channel(n, 1, x), per_channel(n, 2, x)));
}

void layer_normalization(OnnxNode& n) {
  const LayerNorm norm =
      layer_norm(n.input(0), n.integer("axis", -1), n.real("epsilon", 1e-5F), n.input(1), n.optional_input(2));
  n.set(norm.result);
  if (n.wants(1)) n.set(1, norm.mean.cast(n.dtype("stash_type", DType::kFloat32)));
  if (n.wants(2)) n.set(2, norm.inverse_deviation.cast(n.dtype("stash_type", DType::kFloat32)));
}

void rms_normalization(OnnxNode& n) {
  const Wire x = n.input(0).widened();
  const Wire squares = (x * x).reduce(Kind::kMean, axis_range(x.axis(n.integer("axis", -1)), x.rank()));
  n.set((x * inverse_deviation(squares, n.real("epsilon", 1e-5F))).cast(n.input(1).dtype()) * n.input(1));
}

void mean_variance_normalization(OnnxNode& n) {
  const Moments m = moments(n.input(0), n.ints("axes", Shape{0, 2, 3}));
  n.set((m.centred / (m.variance.call(Fn::kSqrt) + 1e-9)).cast(n.input(0).dtype()));
}

void lp_normalization(OnnxNode& n) {
  const Wire x = n.input(0).widened();
  const int64_t p = n.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Wire sum = (p == 1 ? x.call(Fn::kAbs) : x * x).reduce(Kind::kSum, {n.integer("axis", -1)});
  const Wire y = map({x, p == 1 ? sum : sum.call(Fn::kSqrt)},
                     [](Terms t) { return select(call(Fn::kEqual, t[1], t[1].constant(0)), t[1], t[0] / t[1]); });
  n.set(y.cast(n.input(0).dtype()));
}

void local_response_normalization(OnnxNode& n) {
  const Wire x = n.input(0).widened();
  const int64_t size = n.integer("size");
  if (size < 1) fail("the size is {}, but must be positive", size);
  const Wire squares = (x * x).pad(1, (size - 1) / 2, size / 2);
  Layout neighbours{joined(x.shape(), {size}), dense_strides(squares.shape())};
  neighbours.strides.push_back(neighbours.strides[1]);
  const Wire y = map({x, squares.view(neighbours).sum(-1)}, [&](Terms t) {
    const Term base = t[1] * (n.real("alpha", 1e-4F) / static_cast<double>(size)) + n.real("bias", 1);
    return t[0] / call(Fn::kPow, base, base.constant(n.real("beta", 0.75F)));
  });
  n.set(y.cast(n.input(0).dtype()));
}

}  // namespace

LayerNorm layer_norm(Wire x, int64_t axis, double epsilon, Wire scale, std::optional<Wire> bias) {
  const Moments m = moments(x, axis_range(x.axis(axis), x.rank()));
  const Wire inverse = inverse_deviation(m.variance, epsilon);
  const Wire y = (m.centred * inverse).cast(x.dtype());
  return {(bias ? scale_and_shift(y, scale, *bias) : y * scale).of_shape(x.shape(), "the result"), m.mean, inverse};
}

Operators normalization_operators() {
  return {
      {"BatchNormalization", {batch_normalization}},
      {"InstanceNormalization", {instance_normalization}},
      {"GroupNormalization", {group_normalization}},
      {"LayerNormalization", {layer_normalization}},
      {"RMSNormalization", {rms_normalization}},
      {"MeanVarianceNormalization", {mean_variance_normalization}},
      {"SimplifiedLayerNormalization", {rms_normalization}, "ONNX Runtime's name for RMSNormalization."},
      {"LpNormalization", {lp_normalization}},
      {"LRN", {local_response_normalization}},
  };
}

}  // namespace planish::onnx
