#include "ir/ops/gather.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/softmax.h"
#include "problems.h"
#include "support/rows.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

constexpr DType kHalf = DType::kFloat16;
constexpr DType kFloat = DType::kFloat32;

Step copy(const Operand& from, const Operand& to) {
  return make_step(Pointwise{Expr::identity(from.logical)}, {from}, {to});
}

// Every pair of the values, as two constants.
std::vector<Operand> pairs_of(DType dtype, const std::vector<double>& values) {
  const auto count = static_cast<int64_t>(values.size());
  std::vector<Operand> pair(2, constant(Tensor::from_doubles({dtype, {count}}, values)));
  pair[0].layout = {{count, count}, {1, 0}};
  pair[1].layout = {{count, count}, {0, 1}};
  return pair;
}

// One kernel for many functions: row i of the output is function i of the first two inputs.
Step table_of(DType dtype, const std::vector<double>& values, const std::vector<Fn>& functions) {
  const auto rows = static_cast<int64_t>(functions.size());
  std::vector<Operand> inputs = pairs_of(dtype, values);
  const Shape shape = {rows, inputs[0].shape()[0], inputs[0].shape()[1]};
  std::vector<int64_t> numbers(rows);
  for (int64_t i = 0; i < rows; ++i) numbers[i] = i;
  inputs.push_back(constant(Tensor::from_integers({DType::kInt32, {rows, 1, 1}}, numbers)));
  for (Operand& input : inputs) input.layout = input.layout.broadcast_to(shape);

  ExprBuilder builder;
  const Term x[] = {builder.input(0, dtype), builder.input(1, dtype)};
  const Term row = builder.input(2, DType::kInt32);
  Term result = x[0];
  for (int64_t i = 0; i < rows; ++i) {
    const Fn fn = functions[i];
    const Term value = fn == Fn::kCast ? cast(x[0], DType::kInt8) : builder.call(fn, std::span(x, arity(fn)));
    result = select(call(Fn::kEqual, row, builder.integer(i, DType::kInt32)), cast(value, dtype), result);
  }
  // NaNs differ in their bits from one machine to another.
  if (is_float(dtype)) result = select(call(Fn::kEqual, result, result), result, result.constant(-7));
  return make_step(Pointwise{builder.finish(result)}, inputs, {dense(dtype, shape)});
}

std::vector<Fn> functions(Fn first, Fn last, std::vector<Fn> more = {}) {
  for (auto fn = static_cast<int>(first); fn <= static_cast<int>(last); ++fn) more.push_back(static_cast<Fn>(fn));
  return more;
}

Step reduce(Reduce::Kind kind, const Operand& input, const std::vector<int>& axes) {
  Shape shape = input.shape();
  for (const int axis : axes) shape[axis] = 1;
  return make_step(Reduce{kind, axes}, {input}, {dense(input.dtype, shape)});
}

Operand indices(DType dtype, const Shape& shape, int64_t lowest, int64_t end) {
  std::vector<int64_t> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = lowest + static_cast<int64_t>(i) * 7 % (end - lowest);
  return constant(Tensor::from_integers({dtype, shape}, values));
}

}  // namespace

std::vector<Step> pointwise_layouts() {
  const Shape image = {2, 40, 7, 9};
  const Expr mixed = expression(3, [](std::span<const Term> x) { return call(Fn::kSigmoid, x[0]) * x[1] + x[2]; });
  const Operand per_channel = stored(kFloat, Layout::dense({40, 1, 1}).broadcast_to(image));
  const Shape deep(kMaxLoopRank, 2);
  return {
      make_step(Pointwise{mixed}, {pixels(kHalf, image), per_channel, dense(kFloat, image)}, {pixels(kHalf, image)}),
      make_step(Pointwise{mixed}, {dense(kHalf, {1028}), dense(kFloat, {1028}), stored(kFloat, {{1028}, {0}})},
                {dense(kFloat, {1028})}),
      copy(pixels(kHalf, image), dense(kFloat, image)),
      copy(stored(kHalf, {{5, 2, 7, 2, 16}, {112, 0, 16, 0, 1}}), dense(kHalf, {5, 2, 7, 2, 16})),
      copy(stored(kFloat, {{3, 50, 81}, {85, 256, 1}, 4}), stored(kFloat, {{3, 50, 81}, {4250, 85, 1}, 4})),
      copy(stored(DType::kInt64, Layout::dense({33, 65}).permuted({{1, 0}})), dense(DType::kInt64, {65, 33})),
      copy(stored(DType::kBool, Layout::dense({1025}).sliced(0, 1024, 1025, -1)), dense(DType::kBool, {1025})),
      copy(stored(kFloat, Layout::dense(deep).permuted({{7, 6, 5, 4, 3, 2, 1, 0}})), dense(DType::kBFloat16, deep)),
      copy(dense(kFloat, {}), dense(kHalf, {})),
  };
}

std::vector<Step> pointwise_functions() {
  const std::vector<Fn> exact = {Fn::kCast, Fn::kNeg, Fn::kAbs,   Fn::kSign, Fn::kFloor, Fn::kCeil,     Fn::kRound,
                                 Fn::kMin,  Fn::kMax, Fn::kEqual, Fn::kLess, Fn::kMod,   Fn::kLessEqual};
  const std::vector<double> reals = {-2.5, -1, -0.3, 0, 0.5, 0.9, 1.5, 2};
  const std::vector<Fn> integer = functions(Fn::kAdd, Fn::kLessEqual, functions(Fn::kCast, Fn::kNot));
  std::vector<Step> steps = {
      table_of(kFloat, {-INFINITY, -200.5, -1.5, 0, 0.5, 2.5, 130, INFINITY, NAN}, exact),
      table_of(kFloat, reals, functions(Fn::kSqrt, Fn::kPow)),
      table_of(DType::kFloat64, reals, functions(Fn::kSqrt, Fn::kErf, exact)),
      table_of(DType::kBool, {0, 1}, functions(Fn::kAnd, Fn::kXor, {Fn::kNot, Fn::kEqual})),
  };
  for (const DType dtype : {DType::kInt8, DType::kUint16, DType::kInt32, DType::kInt64, DType::kUint64})
    steps.push_back(table_of(dtype, {-0x1p63, -0x1p31, -128, -7, -1, 0, 1, 2, 5, 33, 64, 127}, integer));
  return steps;
}

std::vector<Step> reductions() {
  using Kind = Reduce::Kind;
  return {
      reduce(Kind::kMean, pixels(kHalf, {2, 40, 7, 9}), {2, 3}),
      reduce(Kind::kSum, dense(kFloat, {9, 1025}), {1}),
      reduce(Kind::kMax, dense(kFloat, {3, 5, 7, 4}), {0, 2}),
      reduce(Kind::kMin, dense(DType::kInt8, {4, 0}), {1}),
      reduce(Kind::kProduct, dense(DType::kFloat64, {300, 3}), {1}),
      reduce(Kind::kSum, dense(DType::kInt32, {70, 33}), {0, 1}),
      make_step(Softmax{2}, {dense(kHalf, {2, 33, 129})}, {dense(kHalf, {2, 33, 129})}),
      make_step(Softmax{1}, {dense(kFloat, {70, 13})}, {dense(kFloat, {70, 13})}),
      make_step(Softmax{1, true}, {dense(kFloat, {2, 16, 35})}, {pixels(kFloat, {2, 16, 35})}),
  };
}

std::vector<Step> norms() { return norm_steps(Precision::kFp16); }

std::vector<Step> attentions() {
  std::vector<Step> steps = attention_steps(Precision::kFp16);
  for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kBf16})
    for (const size_t i : {4, 6}) steps.push_back(attention_steps(precision)[i]);
  return steps;
}

std::vector<Step> lookups() {
  const auto weights = [](const Shape& shape) { return constant(random_tensor({kFloat, shape}, 5)); };
  return {
      make_step(Gather{1}, {pixels(kHalf, {3, 9, 11}), indices(DType::kInt64, {2, 5}, -9, 9)},
                {dense(kFloat, {3, 2, 5, 11})}),
      make_step(Gather{0}, {dense(DType::kInt64, {4, 300}), indices(DType::kInt32, {}, 3, 4)},
                {dense(DType::kInt64, {300})}),
      make_step(Resize{{2, 3}},
                {pixels(kHalf, {2, 5, 6, 7}), indices(DType::kInt32, {13, 2}, 0, 6), weights({13, 2}),
                 indices(DType::kInt32, {4, 3}, 0, 7), weights({4, 3})},
                {dense(kFloat, {2, 5, 13, 4})}),
  };
}

}  // namespace planish::testing
