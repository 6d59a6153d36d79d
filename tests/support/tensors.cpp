#include "support/tensors.h"

#include <cmath>
#include <random>

namespace planish::testing {

Tensor random_tensor(const TensorType& type, uint32_t seed, double scale) {
  std::mt19937 bits(seed);
  std::vector<double> values(type.count());
  for (double& value : values) value = scale * (static_cast<double>(bits()) * 0x1p-31 - 1);
  return Tensor::from_doubles(type, values);
}

double relative_error(const Tensor& found, const Tensor& expected) {
  if (found.type() != expected.type()) return INFINITY;
  const std::vector<double> a = found.doubles();
  const std::vector<double> b = expected.doubles();
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) error += (a[i] - b[i]) * (a[i] - b[i]);
    if (std::isfinite(b[i])) norm += b[i] * b[i];
  }
  if (std::isnan(error)) return INFINITY;
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace planish::testing
