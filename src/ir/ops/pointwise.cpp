#include "ir/ops/pointwise.h"

#include <algorithm>
#include <cmath>

#include "ir/layout.h"

namespace planish {
namespace {

constexpr int64_t kBlock = 256;  // Elements interpreted at a time.

// Floats are held as double; integers and bools as 64 bits, extended according to their sign.
union Cell {
  double real;
  int64_t integer;
};

template <class T>
Cell to_cell(T value) {
  if constexpr (std::is_integral_v<T>) return {.integer = convert<int64_t>(value)};
  return {.real = convert<double>(value)};
}

template <class T>
T from_cell(Cell cell, DType dtype) {
  if (is_float(dtype)) return convert<T>(cell.real);
  return dtype == DType::kUint64 ? convert<T>(static_cast<uint64_t>(cell.integer)) : convert<T>(cell.integer);
}

Cell cast_cell(Cell cell, DType from, DType to) {
  return visit_dtype(to, [&]<class T>(T) { return to_cell(from_cell<T>(cell, from)); });
}

double real_function(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::kNeg: return -a;
    case Fn::kAbs: return std::abs(a);
    case Fn::kSign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Fn::kFloor: return std::floor(a);
    case Fn::kCeil: return std::ceil(a);
    case Fn::kRound: return std::nearbyint(a);
    case Fn::kSqrt: return std::sqrt(a);
    case Fn::kExp: return std::exp(a);
    case Fn::kLog: return std::log(a);
    case Fn::kSigmoid: return 1 / (1 + std::exp(-a));
    case Fn::kSilu: return a / (1 + std::exp(-a));
    case Fn::kSoftplus: return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case Fn::kTanh: return std::tanh(a);
    case Fn::kErf: return std::erf(a);
    case Fn::kSin: return std::sin(a);
    case Fn::kCos: return std::cos(a);
    case Fn::kTan: return std::tan(a);
    case Fn::kAsin: return std::asin(a);
    case Fn::kAcos: return std::acos(a);
    case Fn::kAtan: return std::atan(a);
    case Fn::kSinh: return std::sinh(a);
    case Fn::kCosh: return std::cosh(a);
    case Fn::kAsinh: return std::asinh(a);
    case Fn::kAcosh: return std::acosh(a);
    case Fn::kAtanh: return std::atanh(a);
    case Fn::kAdd: return a + b;
    case Fn::kSub: return a - b;
    case Fn::kMul: return a * b;
    case Fn::kDiv: return a / b;
    case Fn::kRem: return std::fmod(a, b);
    case Fn::kMod: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fn::kPow: return std::pow(a, b);
    case Fn::kMin: return std::isnan(a) || a < b ? a : b;
    case Fn::kMax: return std::isnan(a) || a > b ? a : b;
    case Fn::kEqual: return a == b;
    case Fn::kLess: return a < b;
    default: PLANISH_ASSERT(fn == Fn::kLessEqual); return a <= b;
  }
}

// T is int64_t or uint64_t. The caller wraps the result to the real width.
template <class T>
uint64_t integer_function(Fn fn, T a, T b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto negative = [](T value) { return std::is_signed_v<T> && static_cast<int64_t>(value) < 0; };
  const bool by_minus_one = negative(b) && y == ~uint64_t{0};  // The lowest value would trap.
  switch (fn) {
    case Fn::kNeg: return -x;
    case Fn::kAbs: return negative(a) ? -x : x;
    case Fn::kSign: return negative(a) ? ~uint64_t{0} : uint64_t{a != 0};
    case Fn::kNot: return ~x;
    case Fn::kAdd: return x + y;
    case Fn::kSub: return x - y;
    case Fn::kMul: return x * y;
    case Fn::kDiv: return b == 0 || by_minus_one ? x * y : a / b;
    case Fn::kRem:
    case Fn::kMod: {
      const T rest = b == 0 || by_minus_one ? 0 : a % b;
      return fn == Fn::kMod && rest != 0 && negative(rest) != negative(b) ? rest + b : rest;
    }
    case Fn::kPow: {
      if (negative(b) && x != 1 && x != ~uint64_t{0}) return 0;
      uint64_t power = 1;
      for (uint64_t base = x, exponent = y; exponent != 0; exponent >>= 1, base *= base)
        if (exponent % 2 != 0) power *= base;
      return power;
    }
    case Fn::kMin: return std::min(a, b);
    case Fn::kMax: return std::max(a, b);
    case Fn::kAnd: return x & y;
    case Fn::kOr: return x | y;
    case Fn::kXor: return x ^ y;
    case Fn::kShiftLeft: return y < 64 ? x << y : 0;
    case Fn::kShiftRight: return y < 64 ? a >> y : -uint64_t{negative(a)};
    case Fn::kEqual: return a == b;
    case Fn::kLess: return a < b;
    default: PLANISH_ASSERT(fn == Fn::kLessEqual); return a <= b;
  }
}

// `type` is that of the first operand.
Cell compute(const Instruction& instruction, DType type, Cell a, Cell b, Cell c) {
  const Fn fn = instruction.fn;
  if (fn == Fn::kConstant)
    return is_float(instruction.dtype) ? to_cell(instruction.real) : to_cell(instruction.integer);
  if (fn == Fn::kCast) return cast_cell(a, type, instruction.dtype);
  if (fn == Fn::kSelect) return a.integer != 0 ? b : c;
  if (fn == Fn::kNot && type == DType::kBool) return to_cell(a.integer == 0);
  if (is_float(type)) {
    const double result = real_function(fn, a.real, b.real);
    if (instruction.dtype == DType::kBool) return to_cell(result != 0);
    // Each step is rounded as a kernel rounds it, or a later floor or comparison could go the other way.
    return type == DType::kFloat64 ? to_cell(result) : to_cell(static_cast<float>(result));
  }
  const uint64_t result = type == DType::kUint64 ? integer_function<uint64_t>(fn, a.integer, b.integer)
                                                 : integer_function<int64_t>(fn, a.integer, b.integer);
  return cast_cell(to_cell(result), DType::kInt64, instruction.dtype);
}

// Elements [first, first + count) of `input`, read through `layout`.
void load(const Tensor& input, const Layout& layout, int64_t first, int64_t count, Cell* cells) {
  Shape index(layout.rank());
  for (int axis = layout.rank() - 1; axis >= 0; first /= layout.shape[axis--]) index[axis] = first % layout.shape[axis];
  visit_dtype(input.dtype(), [&]<class T>(T) {
    const T* elements = input.as<const T>().data();
    for (int64_t i = 0; i < count; ++i, next_index(index, layout.shape)) {
      int64_t position = 0;
      for (int axis = 0; axis < layout.rank(); ++axis) position += index[axis] * layout.strides[axis];
      cells[i] = to_cell(elements[position]);
    }
  });
}

}  // namespace

std::string Pointwise::attributes() const { return to_string(expr); }

std::vector<TensorType> Pointwise::infer(Types inputs) const {
  Shape shape;
  for (const TensorType& input : inputs) shape = broadcast_shapes(shape, input.shape);
  for (const Instruction& instruction : expr.code)
    PLANISH_ASSERT(instruction.fn != Fn::kInput || inputs[instruction.integer].dtype == instruction.dtype);
  return {{expr.dtype(), shape}};
}

void Pointwise::reference(Tensors inputs, Tensors outputs) const {
  const Tensor& output = outputs[0];
  Loop loop = {Layout::dense(output.shape())};
  for (const Tensor& input : inputs) loop.push_back(Layout::dense(input.shape()).broadcast_to(output.shape()));
  loop = simplified(loop);

  const int64_t total = output.count();
  const int64_t block = std::min(total, kBlock);
  std::vector<Cell> cells(expr.code.size() * block);
  const auto row = [&](size_t index) { return &cells[index * block]; };
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    for (size_t n = 0; n < expr.code.size(); ++n) {
      const Instruction& instruction = expr.code[n];
      if (instruction.fn == Fn::kInput) {
        load(inputs[instruction.integer], loop[instruction.integer + 1], first, count, row(n));
        continue;
      }
      const auto& [a, b, c] = instruction.operands;
      for (int64_t i = 0; i < count; ++i)
        row(n)[i] = compute(instruction, expr.code[a].dtype, row(a)[i], row(b)[i], row(c)[i]);
    }
    visit_dtype(output.dtype(), [&]<class T>(T) {
      T* elements = output.as<T>().data() + first;
      for (int64_t i = 0; i < count; ++i) elements[i] = from_cell<T>(row(expr.code.size() - 1)[i], dtype_of<T>());
    });
  }
}

}  // namespace planish
