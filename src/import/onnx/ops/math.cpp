// Elementwise arithmetic, comparisons, logic and casts.
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"
#include "ir/ops/bit_cast.h"

namespace planish::onnx {
namespace {

template <Fn kFn>
void unary(OnnxNode& n) {
  n.set(n.input(0).call(kFn));
}

// Before opset 7, the second operand is lined up with the first at `axis`.
Wire second_operand(OnnxNode& n) {
  const Wire b = n.input(1);
  if (n.opset() >= 7 || !n.has("axis")) return b;
  const int trailing = n.input(0).rank() - n.input(0).axis(n.integer("axis")) - b.rank();
  return b.reshape(joined(b.shape(), Shape(std::max(trailing, 0), 1)));
}

template <Fn kFn>
void binary(OnnxNode& n) {
  n.set(call(kFn, n.input(0), second_operand(n)));
}

template <Fn kFn>
void swapped(OnnxNode& n) {
  n.set(call(kFn, second_operand(n), n.input(0)));
}

Wire fold_inputs(OnnxNode& n, Fn fn) {
  Wire result = n.input(0);
  for (int i = 1; i < n.input_count(); ++i) result = call(fn, result, n.input(i));
  return result;
}

template <Fn kFn>
void variadic(OnnxNode& n) {
  n.set(fold_inputs(n, kFn));
}

void mean(OnnxNode& n) { n.set(fold_inputs(n, Fn::kAdd) * (1.0 / n.input_count())); }

void power(OnnxNode& n) {
  const DType base = n.input(0).dtype();
  const DType common = !is_float(base) && is_float(n.input(1).dtype()) ? DType::kFloat64 : base;
  n.set(call(Fn::kPow, n.input(0).cast(common), second_operand(n).cast(common)).cast(base));
}

void modulo(OnnxNode& n) { n.set(call(n.flag("fmod") ? Fn::kRem : Fn::kMod, n.input(0), n.input(1))); }

void bit_shift(OnnxNode& n) {
  const Fn fn = n.choice("direction", {"LEFT", "RIGHT"}) == 0 ? Fn::kShiftLeft : Fn::kShiftRight;
  n.set(call(fn, n.input(0), n.input(1)));
}

void reciprocal(OnnxNode& n) {
  n.set(map({n.input(0)}, [](Terms x) { return 1 / x[0]; }));
}

// Opset 9 lets it take integers.
void error_function(OnnxNode& n) {
  const Wire x = n.input(0);
  n.set(is_float(x.dtype()) ? x.call(Fn::kErf) : x.cast(DType::kFloat32).call(Fn::kErf).cast(x.dtype()));
}

void is_nan(OnnxNode& n) {
  n.set(map({n.input(0)}, [](Terms x) { return call(Fn::kNot, call(Fn::kEqual, x[0], x[0])); }));
}

void is_inf(OnnxNode& n) {
  n.set(map({n.input(0)}, [&](Terms x) {
    // Nothing equals NaN.
    const Term positive = x[0].constant(n.flag("detect_positive", true) ? INFINITY : NAN);
    const Term negative = x[0].constant(n.flag("detect_negative", true) ? -INFINITY : NAN);
    return call(Fn::kOr, call(Fn::kEqual, x[0], positive), call(Fn::kEqual, x[0], negative));
  }));
}

void clip(OnnxNode& n) {
  Wire y = n.input(0);
  if (n.has("min") || n.has("max")) {
    y = map({y}, [&](Terms x) {
      const Term raised = n.has("min") ? maximum(x[0], n.real("min")) : x[0];
      return n.has("max") ? minimum(raised, n.real("max")) : raised;
    });
  }
  if (n.has_input(1)) y = call(Fn::kMax, y, n.input(1).scalar());
  if (n.has_input(2)) y = call(Fn::kMin, y, n.input(2).scalar());
  n.set(y);
}

void where(OnnxNode& n) { n.set(select(n.input(0), n.input(1), n.input(2))); }
void cast_to(OnnxNode& n) { n.set(n.input(0).cast(n.dtype("to"))); }
void cast_like(OnnxNode& n) { n.set(n.input(0).cast(n.input(1).dtype())); }

void bit_cast(OnnxNode& n) {
  const DType to = n.dtype("to");
  n.set(add(BitCast{to == DType::kBool ? DType::kUint8 : to}, {n.input(0)}).cast(to));
}

}  // namespace

Operators math_operators() {
  return {
      {"Abs", {unary<Fn::kAbs>}},
      {"Neg", {unary<Fn::kNeg>}},
      {"Sign", {unary<Fn::kSign>}},
      {"Not", {unary<Fn::kNot>}},
      {"BitwiseNot", {unary<Fn::kNot>}},
      {"Floor", {unary<Fn::kFloor>}},
      {"Ceil", {unary<Fn::kCeil>}},
      {"Round", {unary<Fn::kRound>}},
      {"Sqrt", {unary<Fn::kSqrt>}},
      {"Exp", {unary<Fn::kExp>}},
      {"Log", {unary<Fn::kLog>}},
      {"Sin", {unary<Fn::kSin>}},
      {"Cos", {unary<Fn::kCos>}},
      {"Tan", {unary<Fn::kTan>}},
      {"Asin", {unary<Fn::kAsin>}},
      {"Acos", {unary<Fn::kAcos>}},
      {"Atan", {unary<Fn::kAtan>}},
      {"Sinh", {unary<Fn::kSinh>}},
      {"Cosh", {unary<Fn::kCosh>}},
      {"Tanh", {unary<Fn::kTanh>}},
      {"Asinh", {unary<Fn::kAsinh>}},
      {"Acosh", {unary<Fn::kAcosh>}},
      {"Atanh", {unary<Fn::kAtanh>}},
      {"Sigmoid", {unary<Fn::kSigmoid>}},
      {"Softplus", {unary<Fn::kSoftplus>}},
      {"Add", {binary<Fn::kAdd>}},
      {"Sub", {binary<Fn::kSub>}},
      {"Mul", {binary<Fn::kMul>}},
      {"Div", {binary<Fn::kDiv>}},
      {"And", {binary<Fn::kAnd>}},
      {"Or", {binary<Fn::kOr>}},
      {"Xor", {binary<Fn::kXor>}},
      {"BitwiseAnd", {binary<Fn::kAnd>}},
      {"BitwiseOr", {binary<Fn::kOr>}},
      {"BitwiseXor", {binary<Fn::kXor>}},
      {"Equal", {binary<Fn::kEqual>}},
      {"Less", {binary<Fn::kLess>}},
      {"LessOrEqual", {binary<Fn::kLessEqual>}},
      {"Greater", {swapped<Fn::kLess>}},
      {"GreaterOrEqual", {swapped<Fn::kLessEqual>}},
      {"Sum", {variadic<Fn::kAdd>}},
      {"Min", {variadic<Fn::kMin>}},
      {"Max", {variadic<Fn::kMax>}},
      {"Mean", {mean}},
      {"Pow", {power}},
      {"Mod", {modulo}},
      {"BitShift", {bit_shift}},
      {"Reciprocal", {reciprocal}},
      {"Erf", {error_function}},
      {"IsNaN", {is_nan}},
      {"IsInf", {is_inf}},
      {"Clip", {clip}},
      {"Where", {where}},
      {"Cast", {cast_to}},
      {"BitCast", {bit_cast}},
      {"CastLike", {cast_like}},
  };
}

}  // namespace planish::onnx
