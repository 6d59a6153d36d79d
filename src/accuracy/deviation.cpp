#include "accuracy/deviation.h"

#include <algorithm>
#include <cmath>

namespace planish::accuracy {
namespace {

double tolerance_of(DType dtype) { return dtype == DType::kBFloat16 ? 5e-2 : dtype == DType::kFloat16 ? 1e-2 : 1e-4; }

double share_that_differs(const Tensor& found, const Tensor& expected) {
  const std::vector<int64_t> a = found.integers();
  const std::vector<int64_t> b = expected.integers();
  double count = 0;
  for (size_t i = 0; i < a.size(); ++i) count += a[i] == b[i] ? 0 : 1;
  return count == 0 ? 0 : count / static_cast<double>(a.size());
}

}  // namespace

void Deviation::keep_worst(const Deviation& other) {
  error = std::max(error, other.error);
  largest_difference = std::max(largest_difference, other.largest_difference);
  largest_expected = std::max(largest_expected, other.largest_expected);
  not_finite = std::max(not_finite, other.not_finite);
  only_finite = std::max(only_finite, other.only_finite);
  nans = std::max(nans, other.nans);
}

Deviation deviation_of(const Tensor& found, const Tensor& expected) {
  if (found.shape() != expected.shape()) return {.error = INFINITY};
  const std::vector<double> a = found.doubles();
  const std::vector<double> b = expected.doubles();
  Deviation deviation;
  long double squares = 0;  // Those of doubles would overflow a double.
  long double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    deviation.nans += std::isnan(a[i]) ? 1 : 0;
    if (std::isfinite(b[i])) {
      deviation.largest_expected = std::max(deviation.largest_expected, std::abs(b[i]));
      deviation.not_finite += std::isfinite(a[i]) ? 0 : 1;
    } else {
      deviation.only_finite += std::isfinite(a[i]) ? 1 : 0;
    }
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      const long double difference = a[i] - b[i];
      deviation.largest_difference = std::max(deviation.largest_difference, std::abs(a[i] - b[i]));
      squares += difference * difference;
      norm += static_cast<long double>(b[i]) * b[i];
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      deviation.error = INFINITY;
    }
  }
  if (!is_float(expected.dtype())) {
    deviation.error = share_that_differs(found, expected);
  } else if (squares > 0) {  // Where only zeros are expected, it is the absolute error.
    deviation.error += static_cast<double>(std::sqrt(norm > 0 ? squares / norm : squares));
  }
  return deviation;
}

double usual_tolerance(const onnx::Model& model, Precision precision) {
  constexpr double kIntegerTolerance = 0.1;
  if (precision == Precision::kInt8) return kIntegerTolerance;
  double tolerance = tolerance_of(precision == Precision::kTf32 ? DType::kFloat16 : activation_type(precision));
  for (const onnx::ValueInfo& input : model.graph.inputs)
    tolerance = std::max(tolerance, tolerance_of(input.dtype.value_or(DType::kFloat32)));
  for (const auto& [name, weight] : model.graph.initializers)
    tolerance = std::max(tolerance, tolerance_of(weight.type().dtype));
  return tolerance;
}

}  // namespace planish::accuracy
