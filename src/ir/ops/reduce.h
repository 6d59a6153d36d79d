#pragma once

#include "ir/op.h"

namespace planish {

// Reduces some axes, which stay in the result with extent 1.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  enum class Kind { kSum, kMean, kMax, kMin, kProduct };
  Kind kind = Kind::kSum;
  std::vector<int> axes;  // Ascending.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
