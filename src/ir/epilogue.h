// What ops with an epilogue share.
#pragma once

#include "ir/expr.h"
#include "ir/op.h"

namespace planish {

// Replaces `result` with epilogue(result, operands...), if there is an epilogue.
void apply_epilogue(const std::optional<Expr>& epilogue, const Tensor& result, Tensors operands);
// Whether an expression can turn a rounding error in input 0 into any error at all, at a jump or a pole. Tactics sum in
// different orders, so with such an epilogue the tuner could not tell a right one from a wrong one.
bool magnifies_rounding(const Expr& expr);
std::string to_string(const std::optional<Expr>& epilogue);

}  // namespace planish
