#pragma once

#include "ir/layout.h"
#include "ir/op.h"

namespace planish {

// Reshape, transpose, slice, flip and broadcast in one: picks from the row-major numbering of its input.
// No kernel runs for it unless a reader needs the elements laid out otherwise.
struct View {
  static constexpr std::string_view kName = "View";
  Layout layout;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
