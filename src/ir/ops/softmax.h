#pragma once

#include "ir/op.h"

namespace planish {

// Softmax along one axis, or its logarithm.
struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  int axis = 0;
  bool log = false;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
