#include "ir/ops/norm.h"

#include <cmath>
#include <numeric>

namespace planish {

std::string Norm::attributes() const { return fmt::format("{} epsilon {}", centred ? "layer" : "rms", epsilon); }

std::vector<TensorType> Norm::infer(Types inputs) const {
  const TensorType& x = inputs[0];
  PLANISH_ASSERT(computes_as_float32(x.dtype) && x.rank() > 0 && x.shape.back() <= kLongest);
  const TensorType vector{DType::kFloat32, {x.shape.back()}};
  PLANISH_ASSERT(inputs[1] == vector && inputs[2] == vector && (inputs.size() == kResidual || inputs[kResidual] == x));
  return {x};
}

void Norm::reference(Tensors inputs, Tensors outputs) const {
  std::vector<double> x = inputs[0].doubles();
  if (inputs.size() > kResidual) {
    const std::vector<double> residual = inputs[kResidual].doubles();
    for (size_t i = 0; i < x.size(); ++i) x[i] += residual[i];
  }
  const std::vector<double> scale = inputs[1].doubles();
  const std::vector<double> bias = inputs[2].doubles();
  const auto length = static_cast<double>(scale.size());
  for (size_t first = 0; first < x.size(); first += scale.size()) {
    const std::span<double> row = std::span(x).subspan(first, scale.size());
    const double mean = centred ? std::accumulate(row.begin(), row.end(), 0.0) / length : 0;
    for (double& element : row) element -= mean;
    const double deviation = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / length + epsilon);
    for (size_t i = 0; i < row.size(); ++i) row[i] = row[i] / deviation * scale[i] + bias[i];
  }
  outputs[0].assign(x);
}

}  // namespace planish
