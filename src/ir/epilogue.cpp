#include "ir/epilogue.h"

#include "ir/ops/pointwise.h"

namespace planish {

void apply_epilogue(const std::optional<Expr>& epilogue, const Tensor& result, Tensors operands) {
  if (!epilogue) return;
  std::vector<Tensor> inputs = {result};
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  result.assign(Op(Pointwise{*epilogue}).evaluate(inputs)[0]);
}

std::string to_string(const std::optional<Expr>& epilogue) {
  return epilogue ? " then {" + to_string(*epilogue) + "}" : "";
}

}  // namespace planish
