#pragma once

#include "ir/op.h"

namespace planish {

// For each line of a bool tensor [...,N]: the ascending positions of its true elements, int64 [...,N] with zeros after
// them, and their count, int64 [...].
struct NonZero {
  static constexpr std::string_view kName = "NonZero";

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
