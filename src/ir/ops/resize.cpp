#include "ir/ops/resize.h"

namespace planish {

std::string Resize::attributes() const { return "axes " + to_string(Shape(axes.begin(), axes.end())); }

std::vector<TensorType> Resize::infer(Types inputs) const {
  PLANISH_ASSERT(inputs.size() == 1 + 2 * axes.size());
  TensorType result = inputs[0];
  for (size_t i = 0; i < axes.size(); ++i) result.shape[axes[i]] = inputs[1 + 2 * i].shape[0];
  return {result};
}

void Resize::reference(Tensors inputs, Tensors outputs) const {
  std::vector<double> x = inputs[0].doubles();
  Shape shape = inputs[0].shape();
  for (size_t a = 0; a < axes.size(); ++a) {
    const std::vector<int64_t> indices = inputs[1 + 2 * a].integers();
    const std::vector<double> weights = inputs[2 + 2 * a].doubles();
    const int64_t taps = inputs[1 + 2 * a].shape()[1];
    const int64_t stride = dense_strides(shape)[axes[a]];
    const int64_t from = shape[axes[a]];
    const int64_t to = shape[axes[a]] = inputs[1 + 2 * a].shape()[0];
    std::vector<double> y(element_count(shape));
    for (int64_t n = 0; n < y.size(); ++n) {
      const int64_t first = n / stride % to * taps;
      for (int64_t t = first; t < first + taps; ++t)
        y[n] += weights[t] * x[(n / stride / to * from + indices[t]) * stride + n % stride];
    }
    x = std::move(y);
  }
  if (!is_float(outputs[0].dtype()))
    for (double& value : x) value = std::nearbyint(value);
  outputs[0].assign(x);
}

}  // namespace planish
