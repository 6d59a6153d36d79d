#pragma once

#include "ir/expr.h"
#include "ir/op.h"
#include "ir/window.h"

namespace planish {

// Inputs: x [N,C,...], weights [M,C/groups,...kernel], bias [M], then the operands of the epilogue.
// The result [N,M,...] is epilogue(convolution + bias, operands...), each operand broadcast to it.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  static constexpr int kOperands = 3;  // Where the operands start.
  Window window;
  int64_t groups = 1;
  std::optional<Expr> epilogue;  // Its result has the type of x.
  // If not empty, the result is cut into outputs of these many channels. Then there is one group, and no operand.
  std::vector<int64_t> splits;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
