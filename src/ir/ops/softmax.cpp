#include "ir/ops/softmax.h"

#include <cmath>

namespace planish {

std::string Softmax::attributes() const { return fmt::format("axis {}{}", axis, log ? " log" : ""); }

std::vector<TensorType> Softmax::infer(Types inputs) const {
  if (!is_float(inputs[0].dtype)) fail("softmax needs a floating-point tensor, not {}", to_string(inputs[0]));
  return {inputs[0]};
}

void Softmax::reference(Tensors inputs, Tensors outputs) const {
  std::vector<double> x = inputs[0].doubles();
  const int64_t extent = inputs[0].shape()[axis];
  const int64_t stride = dense_strides(inputs[0].shape())[axis];
  for (int64_t row = 0; row < inputs[0].count() / extent; ++row) {
    const auto at = [&](int64_t i) -> double& { return x[(row / stride * extent + i) * stride + row % stride]; };
    double largest = -INFINITY;
    for (int64_t i = 0; i < extent; ++i) largest = std::fmax(largest, at(i));
    double sum = 0;
    for (int64_t i = 0; i < extent; ++i) sum += std::exp(at(i) - largest);
    for (int64_t i = 0; i < extent; ++i)
      at(i) = log ? at(i) - largest - std::log(sum) : std::exp(at(i) - largest) / sum;
  }
  outputs[0].assign(x);
}

}  // namespace planish
