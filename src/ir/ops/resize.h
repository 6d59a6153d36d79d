#pragma once

#include "ir/op.h"

namespace planish {

// Interpolates along some axes. Inputs: x, then for each axis a table of int32 indices [extent,taps] and one of
// float32 weights [extent,taps]: along that axis, y[i] = sum over t of weights[i,t] * x[indices[i,t]].
// Import computes the tables, so modes and coordinate rules end there.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  std::vector<int> axes;  // Ascending.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
