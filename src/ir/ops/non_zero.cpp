#include "ir/ops/non_zero.h"

#include <algorithm>

namespace planish {

std::string NonZero::attributes() const { return ""; }

std::vector<TensorType> NonZero::infer(Types inputs) const {
  const Shape& shape = inputs[0].shape;
  PLANISH_ASSERT(inputs[0].dtype == DType::kBool && !shape.empty());
  return {{DType::kInt64, shape}, {DType::kInt64, {shape.begin(), shape.end() - 1}}};
}

void NonZero::reference(Tensors inputs, Tensors outputs) const {
  const int64_t extent = inputs[0].shape().back();
  const std::span<int64_t> counts = outputs[1].as<int64_t>();
  for (int64_t line = 0; line < counts.size(); ++line) {
    const auto* flags =
        reinterpret_cast<const uint8_t*>(inputs[0].data()) + line * extent;  // A caller's may be any byte.
    int64_t* positions = outputs[0].as<int64_t>().data() + line * extent;
    int64_t count = 0;
    for (int64_t i = 0; i < extent; ++i) {
      positions[count] = i;
      count += flags[i] != 0 ? 1 : 0;
    }
    std::fill(positions + count, positions + extent, 0);
    counts[line] = count;
  }
}

}  // namespace planish
