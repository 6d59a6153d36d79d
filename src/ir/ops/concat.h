#pragma once

#include "ir/op.h"

namespace planish {

// Joins its inputs along an axis. Producers write straight into the result where they can.
struct Concat {
  static constexpr std::string_view kName = "Concat";
  int axis = 0;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
