// Seeded tensors, and how far two are apart.
#pragma once

#include "base/tensor.h"

namespace planish::testing {

// Uniform in [-scale, scale), converted to the type.
Tensor random_tensor(const TensorType& type, uint32_t seed, double scale = 1);
// ||found - expected|| / ||expected||; infinite if the types differ or an element is NaN.
double relative_error(const Tensor& found, const Tensor& expected);

}  // namespace planish::testing
