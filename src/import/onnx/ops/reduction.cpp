// Reductions.
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"
#include "ir/ops/cumulate.h"

namespace planish::onnx {
namespace {

using Kind = Reduce::Kind;
using Reducer = Wire (*)(Wire x, const Shape& axes);

// `reduced` without the axes, unless the node keeps them.
Wire drop_axes(const OnnxNode& n, Wire reduced, const Shape& axes) {
  if (n.flag("keepdims", true)) return reduced;
  Shape shape = reduced.shape();
  for (const int64_t axis : axes) shape[reduced.axis(axis)] = -1;
  std::erase(shape, -1);
  return reduced.reshape(shape);
}

void reduce_with(OnnxNode& n, Reducer reducer) {
  const Wire x = n.input(0);
  Shape axes = n.ints_from("axes", 1).value_or(Shape());
  if (axes.empty() && !n.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  n.set(drop_axes(n, reducer(x, axes).cast(x.dtype()), axes));
}

template <Reducer kReducer>
constexpr Rule kReduction = {[](OnnxNode& n) { reduce_with(n, kReducer); }, inputs_at(1)};

template <Kind kKind>
Wire plain(Wire x, const Shape& axes) {
  return x.reduce(kKind, axes);
}

Wire as_real(Wire x) { return is_float(x.dtype()) ? x.widened() : x.cast(DType::kFloat64); }

Wire sum_of_squares(Wire x, const Shape& axes) {
  const Wire wide = x.widened();
  return (wide * wide).reduce(Kind::kSum, axes);
}

Wire l1(Wire x, const Shape& axes) { return x.call(Fn::kAbs).reduce(Kind::kSum, axes); }
Wire l2(Wire x, const Shape& axes) { return sum_of_squares(as_real(x), axes).call(Fn::kSqrt); }
Wire log_sum(Wire x, const Shape& axes) { return as_real(x).reduce(Kind::kSum, axes).call(Fn::kLog); }

Wire log_sum_exp(Wire input, const Shape& axes) {
  const Wire x = as_real(input);
  // Less its maximum, so that exp cannot overflow; an infinite one would give NaN.
  const Wire shift = map({x.reduce(Kind::kMax, axes)},
                         [](Terms m) { return select(call(Fn::kAbs, m[0]) < INFINITY, m[0], m[0].constant(0)); });
  return log_sum((x - shift).call(Fn::kExp), axes) + shift;
}

// The index of the first or last element that equals the extreme. A NaN is the extreme.
Wire extreme_index(OnnxNode& n, Wire x, Kind kind, int axis, bool last) {
  if (x.extent(axis) == 0) fail("axis {} of {} is empty", axis, to_string(x.type()));
  // Floats are quicker to compare and to reduce, and are exact this far.
  constexpr int64_t kExactFloats = 1 << 24;
  const bool as_floats = x.extent(axis) <= kExactFloats;
  const Wire indices = n.iota(x.extent(axis), as_floats ? DType::kFloat32 : DType::kInt64).along(axis, x.rank());
  const Wire candidates = map({x, x.reduce(kind, {axis}), indices}, [&](Terms t) {
    const Term is_nan = call(Fn::kNot, call(Fn::kEqual, t[0], t[0]));
    const Term wins = call(Fn::kOr, call(Fn::kEqual, t[0], t[1]), is_nan);
    return select(wins, t[2], t[2].constant(last ? -1 : kMaxElements));
  });
  return candidates.reduce(last ? Kind::kMax : Kind::kMin, {axis}).cast(DType::kInt64);
}

template <Kind kKind>
void arg_extreme(OnnxNode& n) {
  const int axis = n.input(0).axis(n.integer("axis", 0));
  n.set(drop_axes(n, extreme_index(n, n.input(0), kKind, axis, n.flag("select_last_index")), {axis}));
}

void hardmax(OnnxNode& n) {
  const Wire input = n.input(0);
  const bool by_rows = n.opset() < 13;
  const Wire x = by_rows ? input.flatten(input.axis(n.integer("axis", 1))) : input;
  const int axis = by_rows ? 1 : x.axis(n.integer("axis", -1));
  const Wire winner = extreme_index(n, x, Kind::kMax, axis, false);
  n.set(call(Fn::kEqual, winner, n.iota(x.extent(axis)).along(axis, x.rank())).cast(x.dtype()).reshape(input.shape()));
}

template <bool kProduct>
void cumulate(OnnxNode& n) {
  Wire x = n.input(0);
  const int axis = x.axis(n.known_int(1));
  if (n.flag("reverse")) x = x.flip(axis);
  if (n.flag("exclusive")) x = x.pad(axis, 1, -1, x.filled({}, kProduct ? 1 : 0));
  x = add(Cumulate{axis, kProduct}, {x});
  n.set(n.flag("reverse") ? x.flip(axis) : x);
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ReduceSum", kReduction<plain<Kind::kSum>>},
      {"ReduceMean", kReduction<plain<Kind::kMean>>},
      {"ReduceMax", kReduction<plain<Kind::kMax>>},
      {"ReduceMin", kReduction<plain<Kind::kMin>>},
      {"ReduceProd", kReduction<plain<Kind::kProduct>>},
      {"ReduceSumSquare", kReduction<sum_of_squares>},
      {"ReduceL1", kReduction<l1>},
      {"ReduceL2", kReduction<l2>},
      {"ReduceLogSum", kReduction<log_sum>},
      {"ReduceLogSumExp", kReduction<log_sum_exp>},
      {"ArgMax", {arg_extreme<Kind::kMax>}},
      {"ArgMin", {arg_extreme<Kind::kMin>}},
      {"CumSum", {cumulate<false>, inputs_at(1)}},
      {"CumProd", {cumulate<true>, inputs_at(1)}},
      {"Hardmax", {hardmax}},
  };
}

}  // namespace planish::onnx
