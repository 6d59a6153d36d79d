#include "ir/expr.h"

#include <bit>

#include "base/error.h"

namespace planish {
namespace {

constexpr std::string_view kNames[] = {
    "input", "constant",   "cast",        "neg",     "abs",  "sign",       "not",   "floor", "ceil",  "round",
    "sqrt",  "exp",        "log",         "sigmoid", "silu", "softplus",   "tanh",  "erf",   "sin",   "cos",
    "tan",   "asin",       "acos",        "atan",    "sinh", "cosh",       "asinh", "acosh", "atanh", "add",
    "sub",   "mul",        "div",         "rem",     "mod",  "pow",        "min",   "max",   "and",   "or",
    "xor",   "shift_left", "shift_right", "equal",   "less", "less_equal", "select"};
static_assert(std::size(kNames) == static_cast<size_t>(Fn::kSelect) + 1);

bool between(Fn fn, Fn first, Fn last) { return fn >= first && fn <= last; }

bool same(const Instruction& a, const Instruction& b) {
  return a.fn == b.fn && a.dtype == b.dtype && a.operands == b.operands && a.integer == b.integer &&
         std::bit_cast<uint64_t>(a.real) == std::bit_cast<uint64_t>(b.real);
}

DType result_type(Fn fn, std::span<const Term> operands) {
  if (fn == Fn::kSelect) {
    if (operands[0].dtype() != DType::kBool) fail("the condition is {}, not bool", name_of(operands[0].dtype()));
    operands = operands.subspan(1);
  }
  const DType dtype = operands[0].dtype();
  if (operands.back().dtype() != dtype)
    fail("cannot {} {} and {}: insert a Cast, so that both have one type", name_of(fn), name_of(dtype),
         name_of(operands.back().dtype()));
  if (between(fn, Fn::kFloor, Fn::kAtanh) && !is_float(dtype))
    fail("{} needs a floating-point tensor, not {}", name_of(fn), name_of(dtype));
  if ((fn == Fn::kNot || between(fn, Fn::kAnd, Fn::kShiftRight)) && is_float(dtype))
    fail("{} needs a bool or integer tensor, not {}", name_of(fn), name_of(dtype));
  return between(fn, Fn::kEqual, Fn::kLessEqual) ? DType::kBool : dtype;
}

}  // namespace

int arity(Fn fn) {
  if (fn < Fn::kCast) return 0;
  if (fn < Fn::kAdd) return 1;
  return fn < Fn::kSelect ? 2 : 3;
}

std::string_view name_of(Fn fn) { return kNames[static_cast<size_t>(fn)]; }

std::string to_string(const Expr& expr) {
  std::string text;
  for (const Instruction& instruction : expr.code) {
    if (!text.empty()) text += "; ";
    text += name_of(instruction.fn);
    if (instruction.fn <= Fn::kCast) text += fmt::format(":{}", name_of(instruction.dtype));
    if (instruction.fn == Fn::kConstant && is_float(instruction.dtype)) {
      text += fmt::format(" {}", instruction.real);
    } else if (instruction.fn < Fn::kCast) {
      text += fmt::format(" {}", instruction.integer);
    }
    for (int i = 0; i < arity(instruction.fn); ++i) text += fmt::format(" %{}", instruction.operands[i]);
  }
  return text;
}

DType Term::dtype() const { return builder->at(*this).dtype; }
Term Term::constant(double value) const { return builder->real(value, dtype()); }

Term ExprBuilder::emit(const Instruction& instruction) {
  int index = 0;
  while (index < code_.size() && !same(code_[index], instruction)) ++index;
  if (index == code_.size()) code_.push_back(instruction);
  return {this, index};
}

Term ExprBuilder::input(int index, DType dtype) { return emit({.fn = Fn::kInput, .dtype = dtype, .integer = index}); }

Term ExprBuilder::real(double value, DType dtype) {
  if (!is_float(dtype)) return integer(convert<int64_t>(value), dtype);
  return emit({.fn = Fn::kConstant, .dtype = dtype, .real = value});
}

Term ExprBuilder::integer(int64_t value, DType dtype) {
  if (is_float(dtype)) return emit({.fn = Fn::kConstant, .dtype = dtype, .real = static_cast<double>(value)});
  value = visit_dtype(dtype, [&]<class T>(T) { return convert<int64_t>(convert<T>(value)); });
  return emit({.fn = Fn::kConstant, .dtype = dtype, .integer = value});
}

Term ExprBuilder::cast(Term x, DType dtype) {
  return x.dtype() == dtype ? x : emit({.fn = Fn::kCast, .dtype = dtype, .operands = {x.index}});
}

std::optional<Term> ExprBuilder::simplify(Fn fn, std::span<const Term> operands) {
  if (arity(fn) != 2 || !is_float(operands[0].dtype())) return std::nullopt;
  const Term a = operands[0];
  const Term b = operands[1];
  const auto is = [&](Term x, double value) { return at(x).fn == Fn::kConstant && at(x).real == value; };
  const auto is_sigmoid_of = [&](Term s, Term x) { return at(s).fn == Fn::kSigmoid && at(s).operands[0] == x.index; };
  if (fn == Fn::kMul && is_sigmoid_of(b, a)) return planish::call(Fn::kSilu, a);
  if (fn == Fn::kMul && is_sigmoid_of(a, b)) return planish::call(Fn::kSilu, b);
  if ((fn == Fn::kMul || fn == Fn::kDiv || fn == Fn::kPow) && is(b, 1)) return a;
  if (fn == Fn::kPow && is(b, 2)) return a * a;
  if (fn == Fn::kPow && is(b, 3)) return a * a * a;
  return std::nullopt;
}

Term ExprBuilder::call(Fn fn, std::span<const Term> operands) {
  PLANISH_ASSERT(fn > Fn::kCast && operands.size() == arity(fn));
  Instruction instruction{.fn = fn, .dtype = result_type(fn, operands)};
  if (const std::optional<Term> simpler = simplify(fn, operands)) return *simpler;
  for (size_t i = 0; i < operands.size(); ++i) instruction.operands[i] = operands[i].index;
  return emit(instruction);
}

Term ExprBuilder::inline_expr(const Expr& expr, std::span<const Term> inputs) {
  std::vector<Term> terms;
  for (const Instruction& instruction : expr.code) {
    if (instruction.fn == Fn::kInput) {
      terms.push_back(inputs[instruction.integer]);
    } else if (instruction.fn == Fn::kConstant) {
      terms.push_back(emit(instruction));
    } else if (instruction.fn == Fn::kCast) {
      terms.push_back(cast(terms[instruction.operands[0]], instruction.dtype));
    } else {
      const auto& [a, b, c] = instruction.operands;
      const Term operands[] = {terms[a], terms[b], terms[c]};
      terms.push_back(call(instruction.fn, std::span(operands, arity(instruction.fn))));
    }
  }
  return terms.back();
}

Expr ExprBuilder::finish(Term result) const {
  std::vector<bool> needed(result.index + 1);
  needed.back() = true;
  for (int i = result.index; i >= 0; --i)
    for (int k = 0; needed[i] && k < arity(code_[i].fn); ++k) needed[code_[i].operands[k]] = true;

  Expr expr;
  std::vector<int> renumbered(needed.size());
  for (int i = 0; i <= result.index; ++i) {
    if (!needed[i]) continue;
    renumbered[i] = static_cast<int>(expr.code.size());
    Instruction& instruction = expr.code.emplace_back(code_[i]);
    for (int k = 0; k < arity(instruction.fn); ++k) instruction.operands[k] = renumbered[instruction.operands[k]];
  }
  return expr;
}

}  // namespace planish
