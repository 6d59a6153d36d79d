#pragma once

#include "ir/expr.h"
#include "ir/op.h"

namespace planish {

// Inputs: a [...,M,K] and b [...,K,N] of one rank, whose leading axes broadcast; bias [N]; then the operands of the
// epilogue. The result [...,M,N] is epilogue(a * b + bias, operands...), each operand broadcast to it.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  static constexpr int kOperands = 3;  // Where the operands start.
  std::optional<Expr> epilogue;        // Its result has the type of a.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
