#pragma once

#include "ir/op.h"

namespace planish {

// The running sum or product along an axis, each element included in its own.
struct Cumulate {
  static constexpr std::string_view kName = "Cumulate";
  int axis = 0;
  bool product = false;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
