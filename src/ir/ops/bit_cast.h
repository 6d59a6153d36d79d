#pragma once

#include "ir/op.h"

namespace planish {

// The same bits, as another element type of the same width other than bool.
struct BitCast {
  static constexpr std::string_view kName = "BitCast";
  DType dtype = DType::kFloat32;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
