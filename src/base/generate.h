// Made-up values for a model's inputs.
#pragma once

#include "base/tensor.h"

namespace planish {

// Values that nearly any model accepts, the same for the same seed: floats in [0, 1) and bytes over their whole range,
// as in a picture; true for a mask; and 0, which is in every table, for wider integers.
Tensor generate_input(const TensorType& type, uint64_t seed = 0);

}  // namespace planish
