#pragma once

#include "ir/op.h"

namespace planish {

// Inputs: data, and int32 or int64 indices, whose axes take the place of `axis`. A negative index counts from the
// end. One that is still out of range fails in the reference; a kernel clamps it.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  int axis = 0;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
