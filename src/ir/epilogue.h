// What the references of ops with an epilogue share.
#pragma once

#include "ir/expr.h"
#include "ir/op.h"

namespace planish {

// Replaces `result` with epilogue(result, operands...), if there is an epilogue.
void apply_epilogue(const std::optional<Expr>& epilogue, const Tensor& result, Tensors operands);
std::string to_string(const std::optional<Expr>& epilogue);

}  // namespace planish
