// Conv and MatMul, seen as one: inputs x, weights, bias, and then the operands of an epilogue.
#pragma once

#include <algorithm>

#include "ir/graph.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"

namespace planish {

inline constexpr int kEpilogueOperands = Conv::kOperands;
static_assert(MatMul::kOperands == kEpilogueOperands);

// Null unless `value` is the whole result of a floating-point Conv or MatMul.
inline const std::optional<Expr>* epilogue_of(const Value* value) {
  if (!is_float(value->dtype())) return nullptr;
  if (const Conv* conv = produced_by<Conv>(value)) return conv->splits.empty() ? &conv->epilogue : nullptr;
  const MatMul* matmul = produced_by<MatMul>(value);
  return matmul ? &matmul->epilogue : nullptr;
}

inline bool is_zeros(const Value* value) {
  if (!value->constant) return false;
  const std::vector<double> elements = value->constant->tensor().doubles();
  return std::all_of(elements.begin(), elements.end(), [](double x) { return x == 0; });
}

inline Op with_epilogue(const Op& op, const Expr& epilogue) {
  const Conv* conv = op.as<Conv>();
  if (!conv) return MatMul{epilogue};
  return Conv{conv->window, conv->groups, epilogue};
}

}  // namespace planish
