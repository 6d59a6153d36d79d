#pragma once

#include "ir/op.h"

namespace planish {

// The determinant of each matrix of x [...,M,M].
struct Determinant {
  static constexpr std::string_view kName = "Determinant";

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
