#include "ir/ops/non_zero.h"

#include <algorithm>

namespace planish {

std::string NonZero::attributes() const { return ""; }

std::vector<TensorType> NonZero::infer(Types inputs) const {
  PLANISH_ASSERT(inputs[0].dtype == DType::kBool && inputs[0].rank() == 1);
  return {{DType::kInt64, inputs[0].shape}, {DType::kInt64, {}}};
}

void NonZero::reference(Tensors inputs, Tensors outputs) const {
  const std::span<const bool> flags = inputs[0].as<const bool>();
  const std::span<int64_t> positions = outputs[0].as<int64_t>();
  int64_t count = 0;
  for (int64_t i = 0; i < flags.size(); ++i)
    if (flags[i]) positions[count++] = i;
  std::fill(positions.begin() + count, positions.end(), 0);
  outputs[1].as<int64_t>()[0] = count;
}

}  // namespace planish
