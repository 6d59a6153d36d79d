// Scalar expressions: what a Pointwise op or an epilogue computes for each element.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace planish {

// Operands share one type, which is also the result's, except where noted. Integers wrap.
enum class Fn : uint8_t {
  kInput,     // Input number `integer`.
  kConstant,  // `real` for a float type, else `integer`.
  // One operand.
  kCast,  // To the instruction's type, as convert() does it.
  kNeg,
  kAbs,
  kSign,
  kNot,  // Logical for bool, else bitwise; likewise kAnd, kOr and kXor.
  // One float.
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,
  kExp,
  kLog,
  kSigmoid,
  kSilu,
  kSoftplus,
  kTanh,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate. An integer divided by zero is 0, and so is its remainder.
  kRem,  // Takes the dividend's sign.
  kMod,  // Takes the divisor's sign.
  kPow,
  kMin,  // A NaN wins; likewise kMax.
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  // Two operands, giving bool.
  kEqual,
  kLess,
  kLessEqual,
  // A bool, the result if it is true, the result if it is false.
  kSelect,
};

int arity(Fn fn);
std::string_view name_of(Fn fn);  // "add", "shift_left".

struct Instruction {
  Fn fn = Fn::kInput;
  DType dtype = DType::kFloat32;
  std::array<int, 3> operands = {};  // Earlier instructions.
  double real = 0;
  int64_t integer = 0;
};

// Fusion stops at these many inputs to an expression, the accumulator of an epilogue included.
inline constexpr int kMaxExprInputs = 8;

// Straight-line code whose result is the last instruction. float16 and bfloat16 are computed as float32 or wider, and
// rounded only by a kCast.
struct Expr {
  std::vector<Instruction> code;

  static Expr identity(DType dtype) { return {{{.dtype = dtype}}}; }
  bool is_identity() const { return code.size() == 1 && code[0].fn == Fn::kInput && code[0].integer == 0; }
  DType dtype() const { return code.back().dtype; }
};

std::string to_string(const Expr& expr);

class ExprBuilder;

// A handle to an instruction being built. A number beside a term takes the term's type.
struct Term {
  ExprBuilder* builder = nullptr;
  int index = 0;

  DType dtype() const;
  Term constant(double value) const;
};

// Shares equal instructions, and knows a few identities, such as x * sigmoid(x) = silu(x) and pow(x, 2) = x * x.
class ExprBuilder {
 public:
  Term input(int index, DType dtype);
  Term real(double value, DType dtype);
  Term integer(int64_t value, DType dtype);
  Term cast(Term x, DType dtype);
  // Fails where the types do not suit the function.
  Term call(Fn fn, std::span<const Term> operands);
  Term inline_expr(const Expr& expr, std::span<const Term> inputs);
  // The instructions that `result` needs.
  Expr finish(Term result) const;

  const Instruction& at(Term term) const { return code_[term.index]; }

 private:
  Term emit(const Instruction& instruction);
  std::optional<Term> simplify(Fn fn, std::span<const Term> operands);

  std::vector<Instruction> code_;
};

template <class... Terms>
Term call(Fn fn, Term first, Terms... rest) {
  return first.builder->call(fn, std::array<Term, 1 + sizeof...(rest)>{first, rest...});
}
inline Term cast(Term x, DType dtype) { return x.builder->cast(x, dtype); }
inline Term select(Term condition, Term a, Term b) { return call(Fn::kSelect, condition, a, b); }
inline Term operator-(Term x) { return call(Fn::kNeg, x); }

#define PLANISH_BINARY_TERM(name, fn)                                   \
  inline Term name(Term a, Term b) { return call(fn, a, b); }           \
  inline Term name(Term a, double b) { return name(a, a.constant(b)); } \
  inline Term name(double a, Term b) { return name(b.constant(a), b); }
PLANISH_BINARY_TERM(operator+, Fn::kAdd)
PLANISH_BINARY_TERM(operator-, Fn::kSub)
PLANISH_BINARY_TERM(operator*, Fn::kMul)
PLANISH_BINARY_TERM(operator/, Fn::kDiv)
PLANISH_BINARY_TERM(operator<, Fn::kLess)
PLANISH_BINARY_TERM(minimum, Fn::kMin)
PLANISH_BINARY_TERM(maximum, Fn::kMax)
#undef PLANISH_BINARY_TERM

}  // namespace planish
