#pragma once

#include "ir/op.h"

namespace planish {

// The k largest or smallest elements along the last axis, best first, and their int64 indices. Of equal elements the
// first comes first, and NaN is larger than any number.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  int64_t k = 1;
  bool largest = true;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
