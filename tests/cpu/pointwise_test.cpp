#include "ir/ops/pointwise.h"

#include <gtest/gtest.h>

#include <cmath>

#include "targets.h"

namespace planish::testing {
namespace {

using Terms = std::span<const Term>;

// Compares each element with the reference's. `slack` is a relative error; denormals may be flushed.
void expect_elements(const Expr& expr, Tensors inputs, double slack) {
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) operands.push_back(dense(input.dtype(), input.shape()));
  const Step step = make_step(Pointwise{expr}, operands, {dense(expr.dtype(), inputs[0].shape())});
  const Tensor reference = step.op.evaluate(inputs)[0];
  const std::vector<double> expected = reference.doubles();
  for (const std::unique_ptr<Target>& target : cpu_targets()) {
    const Tensor result = run_tactic(*target, step, target->tactics(step, {}).at(0), inputs);
    const std::string where = target->traits().kind + ": " + to_string(expr);
    if (!is_float(expr.dtype())) {
      EXPECT_EQ(result.integers(), reference.integers()) << where;
      continue;
    }
    const std::vector<double> found = result.doubles();
    for (size_t i = 0; i < found.size(); ++i) {
      const double gap = std::abs(found[i] - expected[i]);
      const bool close = std::isfinite(gap) && gap <= slack * std::abs(expected[i]) + 1e-35;
      ASSERT_TRUE(close || found[i] == expected[i] || (std::isnan(found[i]) && std::isnan(expected[i])))
          << where << " of " << inputs[0].doubles()[i] << " is " << found[i] << ", not " << expected[i];
    }
  }
}

// Every pair of some awkward values.
std::vector<Tensor> awkward_pairs(DType dtype) {
  const std::vector<double> values = {0,     -0.0,   1,       -1,   2,    -3,  0.5,      -2.5,
                                      7,     63,     127,     -128, 255,  300, 88.5,     -89,
                                      65519, 0x1p31, -0x1p63, 1e30, 1e-4, NAN, INFINITY, -INFINITY};
  std::vector<double> a;
  std::vector<double> b;
  for (const double x : values) {
    a.insert(a.end(), values.size(), x);
    b.insert(b.end(), values.begin(), values.end());
  }
  const TensorType type = {dtype, {static_cast<int64_t>(a.size())}};
  return {Tensor::from_doubles(type, a), Tensor::from_doubles(type, b)};
}

TEST(CpuPointwise, EveryFunctionOfEveryType) {
  for (const DType dtype : kAllDTypes) {
    const std::vector<Tensor> inputs = awkward_pairs(dtype);
    for (auto number = static_cast<int>(Fn::kNeg); number <= static_cast<int>(Fn::kSelect); ++number) {
      const auto fn = static_cast<Fn>(number);
      const bool for_floats = fn >= Fn::kFloor && fn <= Fn::kAtanh;
      const bool for_integers = fn == Fn::kNot || (fn >= Fn::kAnd && fn <= Fn::kShiftRight);
      if (is_float(dtype) ? for_integers : for_floats) continue;
      ExprBuilder builder;
      const Term a = builder.input(0, dtype);
      const Term b = builder.input(1, dtype);
      const Term result = fn == Fn::kSelect ? select(a < b, a, b.constant(1))
                          : arity(fn) == 1  ? call(fn, a)
                                            : call(fn, a, b);
      expect_elements(builder.finish(result), inputs, size_of(dtype) == 2 ? 1e-2 : 1e-6);
    }
  }
}

TEST(CpuPointwise, EveryCast) {
  for (const DType from : kAllDTypes) {
    for (const DType to : kAllDTypes) {
      ExprBuilder builder;
      const Term x = cast(builder.input(0, from), to);
      expect_elements(builder.finish(x), awkward_pairs(from), 0);
      expect_elements(builder.finish(cast(x, DType::kFloat64)), awkward_pairs(from), 0);
    }
  }
}

TEST(CpuPointwise, ElementaryFunctionsAreAccurate) {
  std::vector<double> values;
  for (int i = -4000; i < 1330; ++i) values.insert(values.end(), {std::exp2(i / 307.0), -std::exp2(i / 307.0)});
  const Tensor x = Tensor::from_doubles({kF32, {static_cast<int64_t>(values.size())}}, values);
  for (const Fn fn : {Fn::kExp, Fn::kLog, Fn::kSoftplus, Fn::kTanh, Fn::kErf, Fn::kSigmoid, Fn::kSilu})
    expect_elements(expression(1, [&](Terms in) { return call(fn, in[0]); }), {&x, 1},
                    fn == Fn::kSigmoid || fn == Fn::kSilu ? 1.5e-6 : 5e-7);
}

TEST(CpuPointwise, AnyStrides) {
  const Expr expr = expression(3, [](Terms x) { return (call(Fn::kSigmoid, x[0]) * 2 + x[1]) * x[2] - x[0]; });
  for (const Shape& shape : {Shape{3, 200, 2}, {3, 50, 81}, {2, 3, 2100}, {70, 2, 3}, {4, 64, 32}, {1, 1, 1}}) {
    for (const std::vector<int>& order : {std::vector{0, 1, 2}, {0, 2, 1}, {2, 1, 0}, {1, 0, 2}}) {
      Operand flipped = dense(kF32, shape);
      flipped.layout = flipped.layout.sliced(2, shape[2] - 1, shape[2], -1);
      const Operand column = stored(kF32, Layout::dense({shape[1], 1}).broadcast_to(shape));
      expect_right(make_step(Pointwise{expr}, {strided(kF32, shape, order), column, flipped}, {dense(kF32, shape)}));
      expect_right(
          make_step(Pointwise{expr}, {dense(kF32, shape), dense(kF32, shape), column}, {strided(kF32, shape, order)}));
      for (const DType dtype : {DType::kUint8, DType::kInt16, kF32, DType::kInt64})
        expect_right(
            make_step(Pointwise{Expr::identity(dtype)}, {strided(dtype, shape, order)}, {dense(dtype, shape)}));
      const Pointwise copy = {Expr::identity(kF32)};
      expect_right(make_step(copy, {strided(DType::kFloat16, shape, order)}, {dense(kF32, shape)}));
      expect_right(make_step(copy, {dense(kF32, shape)}, {strided(DType::kFloat16, shape, order)}));
    }
  }
}

TEST(CpuPointwise, AConstantFills) {
  const Expr expr = expression(1, [](Terms x) { return x[0].constant(3); });
  expect_right(make_step(Pointwise{expr}, {dense(kF32, {5, 40})}, {strided(kF32, {5, 40}, {0, 1})}));
}

}  // namespace
}  // namespace planish::testing
