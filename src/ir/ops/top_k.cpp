#include "ir/ops/top_k.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace planish {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

// Unsigned numbers in the order of the elements.
std::vector<uint64_t> sort_keys(const Tensor& x) {
  std::vector<uint64_t> keys;
  keys.reserve(x.count());
  if (is_float(x.dtype())) {
    for (const double value : x.doubles()) {
      const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
      keys.push_back(std::isnan(value) ? UINT64_MAX : value < 0 ? ~bits : bits | kSignBit);
    }
  } else {
    for (const uint64_t value : x.integers()) keys.push_back(is_signed_integer(x.dtype()) ? value ^ kSignBit : value);
  }
  return keys;
}

}  // namespace

std::string TopK::attributes() const { return fmt::format("{} {}", k, largest ? "largest" : "smallest"); }

std::vector<TensorType> TopK::infer(Types inputs) const {
  TensorType values = inputs[0];
  if (k < 0 || k > values.shape.back()) fail("cannot take the top {} of {} elements", k, values.shape.back());
  values.shape.back() = k;
  return {values, {DType::kInt64, values.shape}};
}

void TopK::reference(Tensors inputs, Tensors outputs) const {
  const std::vector<uint64_t> keys = sort_keys(inputs[0]);
  const int64_t extent = inputs[0].shape().back();
  const int64_t width = size_of(inputs[0].dtype());
  const std::span<int64_t> indices = outputs[1].as<int64_t>();
  std::vector<std::pair<uint64_t, int64_t>> order(extent);
  for (int64_t row = 0; row < indices.size() / k; ++row) {
    for (int64_t i = 0; i < extent; ++i) order[i] = {largest ? ~keys[row * extent + i] : keys[row * extent + i], i};
    std::nth_element(order.begin(), order.begin() + k, order.end());
    std::sort(order.begin(), order.begin() + k);
    for (int64_t i = 0; i < k; ++i) {
      const int64_t index = indices[row * k + i] = order[i].second;
      std::memcpy(outputs[0].data() + (row * k + i) * width, inputs[0].data() + (row * extent + index) * width, width);
    }
  }
}

}  // namespace planish
