#include "ir/epilogue.h"

#include <algorithm>

#include "ir/ops/pointwise.h"

namespace planish {

void apply_epilogue(const std::optional<Expr>& epilogue, const Tensor& result, Tensors operands) {
  if (!epilogue) return;
  std::vector<Tensor> inputs = {result};
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  result.assign(Op(Pointwise{*epilogue}).evaluate(inputs)[0]);
}

bool magnifies_rounding(const Expr& expr) {
  return std::any_of(expr.code.begin(), expr.code.end(), [&](const Instruction& step) {
    if (step.fn == Fn::kDiv) {
      const Instruction& divisor = expr.code[step.operands[1]];
      return divisor.fn != Fn::kConstant && (divisor.fn != Fn::kInput || divisor.integer == 0);
    }
    if (step.fn == Fn::kCast) return !is_float(step.dtype) && is_float(expr.code[step.operands[0]].dtype);
    constexpr Fn kTouchy[] = {Fn::kSign,  Fn::kFloor, Fn::kCeil, Fn::kRound, Fn::kSqrt, Fn::kLog,
                              Fn::kSin,   Fn::kCos,   Fn::kTan,  Fn::kAsin,  Fn::kAcos, Fn::kAcosh,
                              Fn::kAtanh, Fn::kRem,   Fn::kMod,  Fn::kPow,   Fn::kEqual};
    return std::find(std::begin(kTouchy), std::end(kTouchy), step.fn) != std::end(kTouchy);
  });
}

std::string to_string(const std::optional<Expr>& epilogue) {
  return epilogue ? " then {" + to_string(*epilogue) + "}" : "";
}

}  // namespace planish
