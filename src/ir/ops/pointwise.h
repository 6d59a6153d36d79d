#pragma once

#include "ir/expr.h"
#include "ir/op.h"

namespace planish {

// An expression of its inputs, which broadcast against each other by NumPy's rule.
struct Pointwise {
  static constexpr std::string_view kName = "Pointwise";
  Expr expr;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
