#include "ir/ops/matmul.h"

#include <algorithm>
#include <numeric>

#include "ir/epilogue.h"
#include "ir/layout.h"

namespace planish {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

// T is double, or uint64_t, which wraps as every integer type does.
template <class T>
void multiply(Tensors inputs, const Tensor& output) {
  const Tensor a = inputs[0].cast(dtype_of<T>());
  const Tensor b = inputs[1].cast(dtype_of<T>());
  const Tensor bias = inputs[2].cast(dtype_of<T>());
  const Tensor y({dtype_of<T>(), output.shape()});
  const int64_t rows = a.shape()[a.rank() - 2];
  const int64_t depth = a.shape().back();
  const int64_t columns = b.shape().back();
  const Shape batch = batch_of(y.shape());

  Shape index(batch.size(), 0);
  const auto matrix_of = [&](const Tensor& tensor, int64_t size) {
    const Strides strides = Layout::dense(batch_of(tensor.shape())).broadcast_to(batch).strides;
    return tensor.as<T>().data() + size * std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
  };
  T* sums = y.as<T>().data();
  do {
    const T* left = matrix_of(a, rows * depth);
    const T* right = matrix_of(b, depth * columns);
    for (int64_t m = 0; m < rows; ++m, sums += columns) {
      std::copy_n(bias.as<T>().data(), columns, sums);
      for (int64_t k = 0; k < depth; ++k)
        for (int64_t n = 0; n < columns; ++n) sums[n] += left[m * depth + k] * right[k * columns + n];
    }
  } while (next_index(index, batch));
  output.assign(y);
}

}  // namespace

std::string MatMul::attributes() const { return to_string(epilogue); }

std::vector<TensorType> MatMul::infer(Types inputs) const {
  const TensorType& a = inputs[0];
  const TensorType& b = inputs[1];
  PLANISH_ASSERT(a.rank() >= 2 && b.rank() == a.rank());
  if (a.dtype != b.dtype) fail("cannot multiply {} by {}: their types differ", to_string(a), to_string(b));
  if (const int64_t depth = b.shape[b.rank() - 2]; a.shape.back() != depth)
    fail("cannot multiply {} by {}: {} != {}", to_string(a), to_string(b), a.shape.back(), depth);
  PLANISH_ASSERT((inputs[2] == TensorType{a.dtype, {b.shape.back()}}));
  Shape shape = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
  shape.insert(shape.end(), {a.shape[a.rank() - 2], b.shape.back()});
  return {{a.dtype, shape}};
}

void MatMul::reference(Tensors inputs, Tensors outputs) const {
  (is_float(outputs[0].dtype()) ? multiply<double> : multiply<uint64_t>)(inputs, outputs[0]);
  apply_epilogue(epilogue, outputs[0], inputs.subspan(kOperands));
}

}  // namespace planish
