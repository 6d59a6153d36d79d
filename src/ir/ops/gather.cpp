#include "ir/ops/gather.h"

#include <cstring>

namespace planish {

std::string Gather::attributes() const { return fmt::format("axis {}", axis); }

std::vector<TensorType> Gather::infer(Types inputs) const {
  const TensorType& indices = inputs[1];
  if (indices.dtype != DType::kInt32 && indices.dtype != DType::kInt64)
    fail("indices must be int32 or int64, not {}", to_string(indices));
  TensorType result = inputs[0];
  if (result.shape[axis] == 0 && indices.count() > 0)
    fail("cannot gather from axis {} of {}, which is empty", axis, to_string(result));
  result.shape.insert(result.shape.erase(result.shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return {result};
}

void Gather::reference(Tensors inputs, Tensors outputs) const {
  const Tensor& data = inputs[0];
  const std::vector<int64_t> indices = inputs[1].integers();
  const int64_t extent = data.shape()[axis];
  const int64_t row = dense_strides(data.shape())[axis] * size_of(data.dtype());
  std::byte* target = outputs[0].data();
  for (int64_t block = 0; block < data.bytes(); block += extent * row) {
    for (const int64_t index : indices) {
      if (index < -extent || index >= extent)
        fail("the index {} is out of range for axis {} of {}", index, axis, to_string(data.type()));
      std::memcpy(target, data.data() + block + (index < 0 ? index + extent : index) * row, row);
      target += row;
    }
  }
}

}  // namespace planish
