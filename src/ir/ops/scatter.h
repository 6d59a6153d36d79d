#pragma once

#include "ir/op.h"

namespace planish {

// Inputs: data [R,W], int64 rows [K] and updates [K,W]. The result is the data with each update combined, in order,
// into its row. A row outside [0,R) fails in the reference; a kernel skips it.
struct Scatter {
  static constexpr std::string_view kName = "Scatter";
  enum class Kind { kReplace, kSum, kProduct, kMax, kMin };
  Kind kind = Kind::kReplace;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
