#include "base/generate.h"

#include <random>

namespace planish {

Tensor generate_input(const TensorType& type, uint64_t seed) {
  constexpr uint64_t kSeedStep = 1000003;
  Tensor tensor = Tensor::zeros(type);
  std::minstd_rand random(type.count() + seed * kSeedStep);
  visit_dtype(type.dtype, [&]<class T>(T /*element*/) {
    for (T& value : tensor.as<T>()) {
      const int byte = static_cast<int>(random() % 256);
      if constexpr (std::is_same_v<T, bool>)
        value = true;
      else if constexpr (sizeof(T) == 1)
        value = static_cast<T>(byte);
      else if constexpr (!std::is_integral_v<T>)
        value = convert<T>(static_cast<float>(byte) / 256);
    }
  });
  return tensor;
}

}  // namespace planish
