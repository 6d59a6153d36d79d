// Convolutions and pooling of 8-bit integers.
#include <gtest/gtest.h>

#include "backend/reference_tactic.h"
#include "ir/ops/conv.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "support/tensors.h"
#include "targets.h"

namespace planish::testing {
namespace {

using Terms = std::span<const Term>;
constexpr DType kI8 = DType::kInt8;
constexpr DType kU8 = DType::kUint8;

void check(const Step& step) {
  for (const std::unique_ptr<Target>& target : integer_targets()) {
    SCOPED_TRACE(target->traits().kind);
    expect_every_tactic_right(*target, step);
  }
}

// The first tactic has that name, and gives the reference's very bytes over their whole range.
void expect_exact(const Step& step, std::string_view name) {
  std::vector<Tensor> values;
  for (const Operand& operand : step.inputs)
    values.push_back(random_tensor({kF32, {operand.layout.end()}}, values.size(), 128).cast(operand.dtype));
  for (const std::unique_ptr<Target>& target : integer_targets()) {
    const Tactic tactic = target->tactics(step, {})[0];
    EXPECT_EQ(tactic.name, name);
    EXPECT_EQ(run_tactic(*target, step, tactic, values).integers(),
              run_tactic(*target, step, reference_tactic(step), values).integers());
  }
}

TEST(CpuBytes, AroundTheEdgesOfWordsAndTiles) {
  for (int64_t rows = 1; rows <= 17; ++rows)
    for (const int64_t filters : {8, 9, 16, 24, 33, 48, 64, 81})
      check(byte_step({{1, rows + 3, rows, 1}, filters, Window::unit(2)}, {kU8}));
  for (const int64_t depth : {512, 513, 2100})
    for (const DType dtype : {kI8, kU8}) check(byte_step({{2, depth, 13, 9}, 67, Window::unit(2)}, {dtype}));
}

TEST(CpuBytes, PaddingStandsForTheZeroOfEitherType) {
  for (const Quantizer& input : {Quantizer{kI8}, {kI8, 1, -77}, {kU8}, {kU8, 1, 40}, {kU8, 1, 201}})
    for (const Window& window : {Window::unit(2), square_window(3, 1, 1), square_window(3, 2, 1),
                                 square_window(1, 2, 0), square_window(1, 1, 2), square_window(3, 2, 9, 9)})
      for (const int64_t channels : {7, 32}) check(byte_step({{2, channels, 19, 22}, 19, window}, input));
  check(byte_step({{2, 5, 5, 6, 7}, 9, {{3, 2, 3}, {2, 1, 1}, {1, 2, 1}, {1, 0, 1}, {1, 1, 1}}}, {kU8, 1, 3}));
  check(byte_step({{1, 6, 4, 333}, 9, square_window(3, 1, 1)}, {kU8}));
}

TEST(CpuBytes, WinogradAroundTheEdgesOfTilesAndBlocks) {
  for (const int64_t stride : {1, 2}) {
    for (const int64_t pad : {0, 1, 3})
      for (const int64_t width : {21, 22, 135})
        check(byte_step({{2, 16, 15, width}, 40, square_window(3, stride, pad)}, {kI8, 1, -9}, {{kU8, 0.01F}}));
    check(byte_step({{1, 48, 20, 24}, 150, square_window(3, stride, 1), 1, {}, {5, 114, 31}}, {kU8, 1, 255}));
  }
}

TEST(CpuBytes, WinogradIsExactAtTheLargestSums) {
  for (const int64_t channels : {1824, 1840}) {
    Step step = byte_step({{1, channels, 12, 12}, 1, square_window(3, 1, 0)}, {kU8});
    step.inputs[1] =
        constant(Tensor::from_integers({kI8, {1, channels, 3, 3}}, std::vector<int64_t>(channels * 9, -128)));
    step.inputs[2] = constant(Tensor::from_doubles({kF32, {2, 1}}, std::vector<double>{0, 1}));
    step.outputs[0] = dense(kF32, step.outputs[0].shape());
    step = make_step(step.op, step.inputs, step.outputs);
    const Tensor input = Tensor::zeros({kU8, {step.inputs[0].layout.end()}});
    std::fill_n(input.data(), input.bytes(), std::byte{255});
    for (const std::unique_ptr<Target>& target : integer_targets())
      for (const Tactic& tactic : target->tactics(step, {}))
        EXPECT_EQ(run_tactic(*target, step, tactic, {{input}}).doubles(),
                  std::vector<double>(100, -128.0 * 255 * 9 * channels))
            << tactic.name;
  }
}

TEST(CpuBytes, PairsOfProductsNeverSaturate) {
  // Each pixel repeats one pair of inputs, and each filter one weight.
  const std::vector<int64_t> levels = {0, 1, 2, 127, 128, 129, 254, 255};
  const std::vector<int64_t> weights = {-128, 127};
  constexpr int64_t kPairs = 19;
  constexpr int64_t kChannels = 2 * kPairs;
  std::vector<int64_t> inputs;
  std::vector<int64_t> filters;
  std::vector<double> expected;
  for (const int64_t weight : weights) filters.insert(filters.end(), kChannels, weight);
  for (const int64_t even : levels) {
    for (const int64_t odd : levels) {
      for (int64_t c = 0; c < kChannels; ++c) inputs.push_back(c % 2 == 0 ? even : odd);
      for (const int64_t weight : weights) expected.push_back(static_cast<double>((even + odd) * weight * kPairs));
    }
  }
  const auto matrix = [](DType dtype, int64_t columns) {
    return stored(dtype, {{1, columns, 8, 8}, {64 * columns, 1, 8 * columns, columns}});
  };
  const Step step =
      make_step(Conv{Window::unit(2)},
                {matrix(kU8, kChannels), constant(Tensor::from_integers({kI8, {2, kChannels, 1, 1}}, filters)),
                 constant(Tensor::from_doubles({kF32, {2, 2}}, std::vector<double>{0, 0, 1, 1}))},
                {matrix(kF32, 2)});
  const Tensor input = Tensor::from_integers({kU8, {std::ssize(inputs)}}, inputs);
  for (const std::unique_ptr<Target>& target : integer_targets())
    for (const Tactic& tactic : target->tactics(step, {}))
      EXPECT_EQ(run_tactic(*target, step, tactic, {{input}}).doubles(), expected) << tactic.name;
}

TEST(CpuBytes, StemsReadAnyLayout) {
  for (const DType dtype : {kI8, kU8}) {
    for (const int64_t channels : {1, 2, 3, 4}) {
      for (const std::vector<int>& order : {std::vector{0, 1, 2, 3}, {0, 2, 3, 1}, {3, 1, 0, 2}}) {
        Step step = byte_step({{2, channels, 9, 150}, 16, square_window(6, 2, 2)}, {dtype, 1, 5});
        step.inputs[0].layout = strided(dtype, {2, channels, 9, 150}, order).layout;
        check(step);
      }
    }
  }
}

TEST(CpuBytes, EpiloguesReadResidualsAndQuantise) {
  const std::vector<std::function<Term(Term, Term)>> forms = {[](Term x, Term y) { return maximum(x + y, 0); },
                                                              [](Term x, Term y) { return call(Fn::kSilu, x) + y; },
                                                              [](Term x, Term y) { return call(Fn::kTanh, x) * y; }};
  for (const std::optional<Quantizer>& output : {std::optional<Quantizer>(), {{kI8, 0.02F, 7}}, {{kU8, 0.01F}}}) {
    for (const auto& form : forms) {
      const ConvCase problem = {
          {2, 16, 9, 10}, 83, square_window(3, 1, 1), 1, expression(2, [&](Terms x) { return form(x[0], x[1]); })};
      check(byte_step(problem, {kI8}, output));
      check(with_quantized_operand(byte_step(problem, {kI8}, output), {kU8, 0.01F, 90}));
    }
    check(byte_step({{1, 16, 9, 9}, 100, Window::unit(2), 1, {}, {5, 64, 31}}, {kU8}, output));
  }
}

TEST(CpuBytes, ExpressionsAsTables) {
  const Quantizer from = {kI8, 0.0625F, -3};
  const Quantizer to = {kU8, 0.125F, 77};
  for (const size_t inputs : {1, 2}) {
    ExprBuilder builder;
    Term sum = maximum(from.dequantize(builder.input(0, kI8), kF32), -2);
    if (inputs == 2) sum = sum - to.dequantize(builder.input(1, kU8), kF32);
    for (const int64_t channels : {63, 64, 129}) {
      const Shape shape = {2, channels, 25, 23};
      for (const Operand& first : {pixels(kI8, shape), strided(kI8, shape, {0, 1, 2, 3})}) {
        std::vector<Operand> operands = {first, pixels(kU8, shape)};
        operands.resize(inputs);
        expect_exact(make_step(Pointwise{builder.finish(to.quantize(sum))}, operands, {pixels(kU8, shape)}), "table");
      }
    }
  }
}

TEST(CpuBytes, SumsOfTwoTensors) {
  const Quantizer first = {kI8, 0.0625F, -3};
  const Quantizer second = {kU8, 0.25F, 130};
  for (const Quantizer& result : {Quantizer{kU8, 0.125F, 77}, {kI8, 1}}) {
    for (const bool clamps : {false, true}) {
      ExprBuilder builder;
      const Term sum = second.dequantize(builder.input(1, kU8), kF32) + first.dequantize(builder.input(0, kI8), kF32);
      const Pointwise op = {builder.finish(result.quantize(clamps ? minimum(maximum(sum, 0), 6) : sum))};
      for (const int64_t channels : {17, 64, 129}) {
        const Shape shape = {2, channels, 9, 11};
        expect_exact(make_step(op, {pixels(kI8, shape, 16), pixels(kU8, shape)}, {pixels(result.dtype, shape)}), "sum");
      }
    }
  }
}

TEST(CpuBytes, MaxPool) {
  for (const DType dtype : {kI8, kU8}) {
    for (const Window& window : {square_window(2, 2, 0), square_window(5, 1, 2), square_window(3, 2, 1)}) {
      for (const int64_t channels : {3, 32, 77}) {
        const Shape input = {2, channels, 8, 11};
        check(make_step(Pool{Pool::Kind::kMax, window}, {pixels(dtype, input)},
                        {pixels(dtype, window.output_shape(input, channels))}));
      }
    }
  }
}

}  // namespace
}  // namespace planish::testing
