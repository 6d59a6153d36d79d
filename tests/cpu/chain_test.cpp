#include "backend/chain.h"

#include <gtest/gtest.h>

#include "ir/ops/pool.h"
#include "targets.h"

namespace planish::testing {
namespace {

using Terms = std::span<const Term>;

// Steps that each read the one before, through a buffer of their own.
class Layers {
 public:
  explicit Layers(const Shape& input) : last_(stored(kF32, Layout::channels_last(input, input[1]))) {
    last_.buffer = buffers_++;
  }

  Layers& conv(int64_t filters, const Window& window = Window::unit(2), const std::optional<Expr>& epilogue = {}) {
    return add(conv_step({last_.shape(), filters, window, 1, epilogue}, Precision::kFp32));
  }
  Layers& depthwise(const Window& window) {
    const int64_t channels = last_.shape()[1];
    const Expr clamp = expression(1, [](Terms x) { return minimum(maximum(x[0], -1), 1); });
    return add(conv_step({last_.shape(), channels, window, channels, clamp}, Precision::kFp32));
  }
  Layers& pool(const Window& window) {
    return add(make_step(Pool{Pool::Kind::kMax, window}, {last_},
                         {pixels(kF32, window.output_shape(last_.shape(), last_.shape()[1]))}));
  }

  std::vector<Step> steps;

 private:
  Layers& add(Step step) {
    step.inputs[0] = last_;
    for (Operand& operand : std::span(step.inputs).subspan(1))
      if (!operand.constant) operand.buffer = buffers_++;
    const Shape shape = step.outputs[0].shape();
    step.outputs[0].layout = Layout::channels_last(shape, shape[1]);
    step.outputs[0].buffer = buffers_++;
    last_ = step.outputs[0];
    steps.push_back(std::move(step));
    return *this;
  }

  int buffers_ = 0;
  Operand last_;
};

const Window kThree = square_window(3, 1, 1);
const Window kHalving = square_window(3, 2, 1);

TEST(CpuChain, EveryBandAndStripeIsRight) {
  const Expr residual = expression(2, [](Terms x) { return call(Fn::kSilu, x[0]) + x[1]; });
  for (const Shape& input : {Shape{1, 8, 7, 9}, {1, 8, 33, 20}, {4, 8, 17, 5}, {1, 8, 41, 530}}) {
    expect_right(chain_of(Layers(input).conv(72).depthwise(kThree).conv(9, Window::unit(2), residual).steps));
    expect_right(chain_of(
        Layers(input).conv(40, Window::unit(2), residual).depthwise(kHalving).pool(square_window(2, 1, 0)).steps));
  }
  expect_right(
      chain_of(Layers({2, 3, 70, 610}).conv(32, kHalving).depthwise(kThree).conv(48).depthwise(kHalving).steps));
  // Rows that no window reads, and windows that read no row.
  for (const Window& window : {square_window(2, 3, 0), square_window(3, 1, 9), square_window(3, 1, 4, 4)})
    expect_right(chain_of(Layers({1, 33, 29, 400}).depthwise(kThree).conv(50).depthwise(window).conv(8).steps));
}

TEST(CpuChain, InBFloat16) {
  Layers layers({2, 3, 70, 61});
  layers.conv(32, kHalving).depthwise(kThree).conv(48).depthwise(kHalving).conv(16);
  const std::unique_ptr<Target> target = best_cpu_target();
  for (Step& step : layers.steps) step.precision = target->precision_for(Precision::kBf16);
  expect_every_tactic_right(*target, chain_of(layers.steps));
}

std::string joined(std::vector<Step> steps) {
  join_chains(steps, 1);
  std::string text;
  for (const Step& step : steps) text += std::to_string(step.op.as<Chain>() ? step.op.as<Chain>()->links.size() : 1);
  return text;
}

TEST(CpuChain, JoinsOnlyLargeTensorsThatNothingElseReads) {
  const auto block = [](int64_t side) { return Layers({1, 16, side, side}).conv(96).depthwise(kThree).conv(16).steps; };
  EXPECT_EQ(joined(block(64)), "3");
  EXPECT_EQ(joined(block(16)), "111");
  std::vector<Step> shared = block(64);
  shared.push_back(shared[2]);
  EXPECT_EQ(joined(shared), "211");
  EXPECT_EQ(joined(Layers({1, 64, 64, 64}).conv(64).conv(64).conv(64, kThree).depthwise(kThree).steps), "1111");
  Layers many({1, 32, 64, 64});
  for (int i = 0; i < 3; ++i) many.conv(96).depthwise(kThree).conv(32);
  EXPECT_EQ(joined(many.steps), "63");
}

}  // namespace
}  // namespace planish::testing
