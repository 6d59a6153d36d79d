#include "ir/ops/attention.h"

#include <cmath>
#include <numeric>

#include "ir/layout.h"

namespace planish {

std::string Attention::attributes() const { return fmt::format("scale {}{}", scale, zeroes_nan ? " zeroes NaN" : ""); }

std::vector<TensorType> Attention::infer(Types inputs) const {
  const int rank = inputs[0].rank();
  Shape shape;
  for (const TensorType& input : inputs) {
    PLANISH_ASSERT(computes_as_float32(input.dtype) && input.rank() == rank && rank >= 2);
    shape = broadcast_shapes(shape, {input.shape.begin(), input.shape.end() - 2});
  }
  const Shape& q = inputs[0].shape;
  const Shape& k = inputs[1].shape;
  const Shape& v = inputs[2].shape;
  PLANISH_ASSERT(q.back() == k.back() && k[rank - 2] == v[rank - 2] && std::max(q.back(), v.back()) <= kLargestHead);
  shape.insert(shape.end(), {q[rank - 2], k[rank - 2]});
  PLANISH_ASSERT(inputs.size() == kMask || broadcast_shapes(shape, inputs[kMask].shape) == shape);
  shape.back() = v.back();
  return {{inputs[2].dtype, shape}};
}

void Attention::reference(Tensors inputs, Tensors outputs) const {
  const Shape& shape = outputs[0].shape();
  const int rank = outputs[0].rank();
  const int64_t depth = inputs[0].shape().back();
  const int64_t keys = inputs[1].shape()[rank - 2];
  const int64_t width = shape.back();
  std::vector<std::vector<double>> elements;
  std::vector<Strides> strides;  // Zero along what is broadcast.
  for (const Tensor& input : inputs) {
    elements.push_back(input.doubles());
    strides.push_back(Layout::dense(input.shape()).broadcast_to(input.shape()).strides);
  }
  Shape index(rank - 1, 0);  // Of a query.
  const auto row_of = [&](size_t input, int64_t row) {
    return elements[input].data() +
           std::inner_product(index.begin(), index.end() - 1, strides[input].begin(), row * strides[input][rank - 2]);
  };

  std::vector<double> y(outputs[0].count());
  std::vector<double> scores(keys);
  for (double* result = y.data(); result != y.data() + y.size(); result += width, next_index(index, shape)) {
    const double* query = row_of(0, index.back());
    const double* mask = inputs.size() > kMask ? row_of(kMask, index.back()) : nullptr;
    double largest = -INFINITY;
    for (int64_t key = 0; key < keys; ++key) {
      const double score = scale * std::inner_product(query, query + depth, row_of(1, key), 0.0);
      scores[key] = static_cast<float>(mask ? score + mask[key * strides[kMask].back()] : score);
      largest = std::fmax(largest, scores[key]);
    }
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - largest);
    for (int64_t key = 0; key < keys && !(zeroes_nan && std::isnan(sum)); ++key) {
      const double* value = row_of(2, key);
      for (int64_t i = 0; i < width; ++i) result[i] += scores[key] / sum * value[i];
    }
  }
  outputs[0].assign(y);
}

}  // namespace planish
