#include "support/rows.h"

#include <cmath>

#include "base/math.h"
#include "ir/ops/attention.h"
#include "ir/ops/norm.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

constexpr DType kFloat = DType::kFloat32;

// With a gap before each row.
Operand rows(DType dtype, const Shape& shape) {
  Shape room = shape;
  room.back() = round_up(room.back(), 8) + 8;
  return stored(dtype, {shape, dense_strides(room), 8});
}

// [B,H,S,D], lying as [B,S,H,D].
Operand heads(DType dtype, const Shape& shape) {
  Operand operand = rows(dtype, {shape[0], shape[2], shape[1], shape[3]});
  operand.layout = operand.layout.permuted({{0, 2, 1, 3}});
  return operand;
}

// Row r hides its first 7r keys, so some rows hide whole tiles and the last hide all.
Operand staircase(int64_t queries, int64_t keys, double hidden) {
  std::vector<double> values(queries * keys);
  for (int64_t i = 0; i < queries * keys; ++i) values[i] = i % keys < i / keys * 7 ? hidden : 0;
  return constant(Tensor::from_doubles({kFloat, {1, 1, queries, keys}}, values));
}

}  // namespace

std::vector<Step> norm_steps(Precision precision) {
  const DType dtype = activation_type(precision);
  const auto norm = [&](const Norm& op, const Shape& shape, DType input, DType output, bool residual) {
    const auto weights = [&](uint32_t seed) { return constant(random_tensor({kFloat, {shape.back()}}, seed)); };
    std::vector<Operand> inputs = {rows(input, shape), weights(1), weights(2)};
    if (residual) inputs.push_back(rows(dtype, shape));
    return make_step(op, inputs, {rows(output, shape)}, precision);
  };
  return {norm({1e-5}, {2, 5, 768}, dtype, dtype, false), norm({0.5}, {33, 13}, kFloat, dtype, true),
          norm({1e-6, false}, {3, 264}, dtype, kFloat, true), norm({1e-5}, {Norm::kLongest - 3}, dtype, dtype, false)};
}

std::vector<Step> attention_steps(Precision precision) {
  const DType dtype = activation_type(precision);
  struct Sizes {
    int64_t queries, keys, depth, width;
  };
  const auto attention = [&](const Attention& op, Sizes n, const std::optional<Operand>& mask, DType output) {
    std::vector<Operand> inputs = {heads(dtype, {2, 3, n.queries, n.depth}), heads(dtype, {2, 3, n.keys, n.depth}),
                                   rows(dtype, {2, 1, n.keys, n.width})};
    if (mask) inputs.push_back(*mask);
    return make_step(op, inputs, {heads(output, {2, 3, n.queries, n.width})}, precision);
  };
  return {
      attention({0.5}, {129, 257, 64, 64}, std::nullopt, dtype),
      attention({0.5}, {16, 128, 64, 64}, stored(kFloat, Layout::dense({2, 1, 1, 128})), dtype),
      attention({0.5}, {1, 1, 64, 64}, std::nullopt, dtype),
      attention({0.5}, {31, 150, 64, 64}, staircase(31, 150, std::numeric_limits<float>::lowest()), dtype),
      attention({0.5, true}, {31, 150, 64, 64}, staircase(31, 150, -INFINITY), dtype),
      attention({0.5}, {17, 63, 64, 64}, staircase(17, 63, -INFINITY), dtype),
      attention({-1}, {65, 33, 13, 43}, stored(kFloat, Layout::dense({1, 3, 33, 65}).permuted({{0, 1, 3, 2}})), kFloat),
      attention({0.25}, {15, 130, 128, 128}, stored(kFloat, Layout::dense({1, 1, 15, 1})), dtype)};
}

}  // namespace planish::testing
