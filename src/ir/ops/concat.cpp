#include "ir/ops/concat.h"

#include "ir/layout.h"

namespace planish {

std::string Concat::attributes() const { return fmt::format("axis {}", axis); }

std::vector<TensorType> Concat::infer(Types inputs) const {
  TensorType result = inputs[0];
  for (const TensorType& input : inputs.subspan(1)) {
    TensorType expected = inputs[0];
    if (input.rank() == expected.rank()) expected.shape[axis] = input.shape[axis];
    if (input != expected)
      fail("cannot join {} and {} along axis {}: the types and all other axes must match", to_string(inputs[0]),
           to_string(input), axis);
    result.shape[axis] += input.shape[axis];
  }
  return {result};
}

void Concat::reference(Tensors inputs, Tensors outputs) const {
  const Layout whole = Layout::dense(outputs[0].shape());
  int64_t start = 0;
  for (const Tensor& input : inputs) {
    const int64_t extent = input.shape()[axis];
    copy_strided(input.data(), Layout::dense(input.shape()), outputs[0].data(), whole.sliced(axis, start, extent),
                 size_of(input.dtype()));
    start += extent;
  }
}

}  // namespace planish
