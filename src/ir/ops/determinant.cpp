#include "ir/ops/determinant.h"

#include <algorithm>

namespace planish {
namespace {

// Gaussian elimination with partial pivoting, in place.
double eliminate(double* matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix + index * size; };
  double result = 1;
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < size; ++i)
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
    if (row(pivot)[k] == 0) return 0;
    if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
    result *= pivot != k ? -row(k)[k] : row(k)[k];
    for (int64_t i = k + 1; i < size; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (int64_t j = k; j < size; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return result;
}

}  // namespace

std::string Determinant::attributes() const { return ""; }

std::vector<TensorType> Determinant::infer(Types inputs) const {
  const TensorType& x = inputs[0];
  if (!is_float(x.dtype) || x.rank() < 2 || x.shape.back() != x.shape[x.rank() - 2])
    fail("a determinant needs square floating-point matrices, not {}", to_string(x));
  return {{x.dtype, {x.shape.begin(), x.shape.end() - 2}}};
}

void Determinant::reference(Tensors inputs, Tensors outputs) const {
  std::vector<double> x = inputs[0].doubles();
  const int64_t size = inputs[0].shape().back();
  std::vector<double> y(outputs[0].count());
  for (int64_t i = 0; i < y.size(); ++i) y[i] = eliminate(x.data() + i * size * size, size);
  outputs[0].assign(y);
}

}  // namespace planish
