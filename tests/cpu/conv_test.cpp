#include "ir/ops/conv.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backend/candidates.h"
#include "cpu/epilogue_form.h"
#include "ir/ops/matmul.h"
#include "ir/ops/pool.h"
#include "support/tensors.h"
#include "targets.h"

namespace planish::testing {
namespace {

using Terms = std::span<const Term>;

Step step_of(const ConvCase& problem) { return conv_step(problem, Precision::kFp32); }
void check(const ConvCase& problem) { expect_right(step_of(problem)); }

// Asks for Winograd by name, as a dynamic engine does at a shape where it would not be offered.
void check_winograd(const ConvCase& problem) {
  const Step step = step_of(problem);
  for (const std::unique_ptr<Target>& target : cpu_targets()) {
    for (const Tactic& tactic : target->tactics(step, {})) {
      const std::string name = "winograd" + tactic.name.substr(tactic.name.find(' '));
      const TacticQuery query = {.dynamic = true, .wanted = name};
      EXPECT_NE(find_tactic(target->tactics(step, query), name), nullptr);
      expect_every_tactic_right(*target, step, query);
    }
  }
}

Term leaky(Term x) { return select(x < 0, x * 0.1, x); }

std::vector<Expr> common_epilogues() {
  return {expression(1, [](Terms x) { return maximum(x[0], 0); }),
          expression(1, [](Terms x) { return minimum(maximum(x[0], 0), 0.5); }),
          expression(1, [](Terms x) { return leaky(x[0]); }),
          expression(1, [](Terms x) { return call(Fn::kSilu, x[0]); }),
          expression(2, [](Terms x) { return x[1] + x[0]; }),
          expression(2, [](Terms x) { return maximum(x[0] + x[1], 0); }),
          expression(2, [](Terms x) { return maximum(x[0], 0) + x[1]; }),
          expression(2, [](Terms x) { return x[1] + call(Fn::kSilu, x[0]); }),
          expression(3, [](Terms x) { return leaky(x[0] + x[1]) + x[2]; }),
          expression(1, [](Terms x) { return x[0] * minimum(maximum(x[0] * 0.6 + 0.5, 0), 1); }),
          expression(1, [](Terms x) { return x[0] * minimum(maximum(x[0] + 1, 0), 2) / 6; }),
          expression(2, [](Terms x) { return minimum(maximum(x[0] + 1, 0), 2) / 6 * x[0] + x[1]; }),
          expression(1, [](Terms x) { return x[0] * (call(Fn::kErf, x[0] / 1.414) + 1) * 0.5; }),
          expression(1, [](Terms x) { return x[0] * 0.5 * (1 + call(Fn::kErf, x[0] * 0.707)); })};
}

Expr gated() {
  return expression(3, [](Terms x) { return call(Fn::kTanh, x[0]) * x[1] - x[2]; });
}

TEST(CpuConv, AroundTheEdgesOfEveryTile) {
  for (int64_t rows = 1; rows <= 17; ++rows)
    for (const int64_t filters : {1, 8, 9, 16, 23, 24, 32, 48, 63, 64, 81})
      check({{1, 5, rows, 1}, filters, Window::unit(2)});
}

TEST(CpuConv, DeeperThanASlabAndTallerThanATask) {
  for (const int64_t depth : {128, 129, 257, 1100}) check({{1, depth, 13, 1}, 67, Window::unit(2)});
  check({{2, 20, 23, 17}, 70, Window::unit(2)});
  check({{1, 4, 2, 400}, 9, square_window(3, 1, 1)});
}

TEST(CpuConv, AFewFiltersAsDotProducts) {
  for (const int64_t channels : {8, 16, 17, 47})
    for (const int64_t filters : {1, 2, 4, 7})
      for (const int64_t rows : {1, 4, 7, 401}) check({{1, channels, rows, 1}, filters, Window::unit(2)});
  for (const Expr& epilogue : common_epilogues()) check({{2, 32, 5, 3}, 2, Window::unit(2), 1, epilogue});
  const Step step = step_of({{1, 64, 9, 9}, 1, Window::unit(2)});
  EXPECT_EQ(best_cpu_target()->tactics(step, {})[0].name, "dots");
}

TEST(CpuConv, AnyWindow) {
  for (const Window& window :
       {square_window(3, 1, 1), square_window(3, 2, 1), square_window(1, 2, 0), square_window(1, 1, 2),
        square_window(5, 3, 4), square_window(5, 1, 2), square_window(3, 1, 2, 2), square_window(3, 2, 30, 30),
        Window{{1, 7}, {2, 1}, {1, 1}, {0, 5}, {1, 0}}, Window{{3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}}}) {
    check({{2, 7, 19, 22}, 19, window});
    check({{2, 37, 9, 14}, 37, window, 37});
  }
  check({{2, 6, 700}, 10, {{5}, {2}, {3}, {4}, {1}}});
  check({{1, 3, 1200}, 3, {{3}, {1}, {1}, {1}, {1}}, 3});
  const Window cube = {{3, 2, 3}, {2, 1, 1}, {1, 2, 1}, {1, 0, 1}, {1, 1, 1}};
  check({{2, 5, 5, 6, 7}, 9, cube});
  check({{2, 9, 5, 6, 7}, 9, cube, 9});
  check({{1, 128, 1, 1}, 8, square_window(3, 1, 1)});
}

TEST(CpuConv, DepthwiseAroundTheEdgesOfItsTiles) {
  for (const Window& window : {square_window(3, 1, 1), square_window(3, 2, 1), square_window(5, 1, 2)})
    for (int64_t width = 1; width <= 36; ++width) check({{1, 35, 3, width}, 35, window, 35, common_epilogues()[5]});
}

TEST(CpuConv, WinogradAroundTheEdgesOfItsTiles) {
  for (const int64_t stride : {1, 2}) {
    for (int64_t size = 3; size <= 11; ++size)
      check_winograd(
          {{2, 8 + size, size, 14 - size}, 7 * size, {{3, 3}, {stride, stride}, {1, 1}, {size % 3, 1}, {0, size % 4}}});
    const Window window = square_window(3, stride, 1);
    check_winograd({{2, 16, 21 * stride, 26 * stride}, 9, window});  // Several blocks.
    check_winograd({{1, 270, 9, 6}, 70, window});                    // Filters transformed during the run.
    check_winograd({{1, 16, 9, 9}, 100, window, 1, common_epilogues()[3], {5, 64, 31}});
    for (const Expr& epilogue : {common_epilogues()[5], common_epilogues()[7], gated()})
      check_winograd({{2, 16, 9, 10}, 83, window, 1, epilogue});
  }
}

TEST(CpuConv, WinogradComesFirstWhereItPaysAndNeverLast) {
  for (const std::unique_ptr<Target>& target : cpu_targets()) {
    const std::vector<Tactic> large = target->tactics(step_of({{1, 64, 80, 80}, 64, square_window(3, 1, 1)}), {});
    EXPECT_TRUE(large.front().name.starts_with("winograd"));
    EXPECT_TRUE(large.back().name.starts_with("direct"));
    for (const Tactic& tactic : target->tactics(step_of({{1, 64, 2, 2}, 64, square_window(3, 1, 1)}), {}))
      EXPECT_TRUE(tactic.name.starts_with("direct"));
  }
}

TEST(CpuConv, InBFloat16AroundTheEdgesOfPairsAndTiles) {
  const std::unique_ptr<Target> target = best_cpu_target();
  if (target->precision_for(Precision::kBf16) != Precision::kBf16) GTEST_SKIP() << "this CPU has no bfloat16";
  const auto check_narrow = [&](const ConvCase& problem) {
    Step step = step_of(problem);
    step.precision = Precision::kBf16;
    EXPECT_NE(find_tactic(target->tactics(step, {}), "bf16 8x32"), nullptr);
    expect_every_tactic_right(*target, step);
  };
  for (const std::vector<int>& order : {std::vector{0, 1, 2, 3}, {0, 2, 3, 1}, {3, 1, 0, 2}}) {
    for (const Window& window : {square_window(6, 2, 2), square_window(1, 2, 0), Window::unit(2)}) {
      Step step = step_of({{2, 3, 20, 37}, 16, window});
      step.inputs[0].layout = strided(kF32, {2, 3, 20, 37}, order).layout;
      step.precision = Precision::kBf16;
      expect_every_tactic_right(*target, step);
    }
  }
  for (const int64_t rows : {1, 15, 16, 17, 32, 33, 49})
    for (const int64_t filters : {1, 16, 17, 32, 81}) check_narrow({{1, 2 * rows, rows, 1}, filters, Window::unit(2)});
  for (const int64_t depth : {7, 30, 256, 1100}) check_narrow({{2, depth, 23, 9}, 67, Window::unit(2)});
  for (const Window& window :
       {square_window(3, 1, 1), square_window(3, 2, 1), square_window(1, 2, 0), square_window(3, 2, 9, 9)})
    for (const int64_t channels : {6, 32, 35}) check_narrow({{2, channels, 19, 22}, 35, window});
  check_narrow({{1, 8, 2, 400}, 9, square_window(3, 1, 1)});
  check_narrow({{2, 12, 6, 7}, 57, square_window(3, 1, 1), 3});
  check_narrow({{1, 16, 9, 9}, 100, square_window(3, 1, 1), 1, common_epilogues()[3], {5, 64, 31}});
  for (const Expr& epilogue : {common_epilogues()[5], gated()})
    check_narrow({{2, 64, 9, 10}, 83, Window::unit(2), 1, epilogue});
}

TEST(CpuConv, WinogradInIntegersAroundTheEdgesOfItsTiles) {
  const std::unique_ptr<Target> target = best_cpu_target();
  if (target->precision_for(Precision::kBf16) != Precision::kBf16) GTEST_SKIP() << "this CPU has no bfloat16";
  const auto check_integers = [&](const ConvCase& problem) {
    Step step = step_of(problem);
    step.precision = Precision::kBf16;
    for (const char* name : {"winograd int16 8x32", "winograd int16 8x48", "winograd int16 6x64"})
      expect_every_tactic_right(*target, step, {.dynamic = true, .wanted = name});
  };
  for (const int64_t stride : {1, 2}) {
    const Window window = square_window(3, stride, 1);
    for (const int64_t channels : {8, 15, 16, 17, 32, 33, 80, 270}) check_integers({{2, channels, 7, 10}, 70, window});
    check_integers({{2, 16, 21 * stride, 26 * stride}, 9, window});
    check_integers({{1, 16, 9, 9}, 100, window, 1, common_epilogues()[3], {5, 64, 31}});
    for (const Expr& epilogue : {common_epilogues()[5], gated()})
      check_integers({{2, 16, 9, 10}, 83, window, 1, epilogue});
  }
}

// Integers have one scale for many numbers, which must not cost the small ones their digits.
TEST(CpuConv, WinogradInIntegersKeepsChannelsAndFiltersOfAnyScale) {
  const std::unique_ptr<Target> target = best_cpu_target();
  if (target->precision_for(Precision::kBf16) != Precision::kBf16) GTEST_SKIP() << "this CPU has no bfloat16";
  constexpr int64_t kSide = 12;
  constexpr int64_t kChannels = 64;
  const auto scale = [](int64_t channel) { return std::pow(10.0F, static_cast<float>(channel % 9 - 4)); };
  for (const int64_t stride : {1, 2}) {
    const Tensor x = random_tensor({kF32, {kSide * kSide, kChannels}}, 1);
    const Tensor w = random_tensor({kF32, {kChannels, kChannels, 3, 3}}, 2);
    for (int64_t i = 0; i < x.count(); ++i) x.as<float>()[i] *= scale(i % kChannels);
    for (int64_t i = 0; i < w.count(); ++i) w.as<float>()[i] *= scale(i / 9 / kChannels) / scale(i / 9 % kChannels);
    Step step = step_of({{1, kChannels, kSide, kSide}, kChannels, square_window(3, stride, 1)});
    for (Operand* operand : {&step.inputs[0], &step.outputs[0]})
      operand->layout = Layout::channels_last(operand->shape(), kChannels);
    step.inputs[1] = constant(w);
    step.inputs[2] = constant(Tensor::zeros({kF32, {kChannels}}));
    step.precision = Precision::kBf16;
    const auto run = [&](const char* name) {
      return run_tactic(*target, step, *find_tactic(target->tactics(step, {true, name}), name), {&x, 1}).doubles();
    };
    const auto worst_filter = [exact = run("direct 8x32")](const std::vector<double>& found) {
      std::vector<Difference> filters(kChannels);
      for (size_t i = 0; i < found.size(); ++i) {
        filters[i % kChannels].error += std::pow(found[i] - exact[i], 2);
        filters[i % kChannels].norm += std::pow(exact[i], 2);
      }
      double worst = 0;
      for (const Difference& sums : filters) worst = std::max(worst, sums.error / sums.norm);
      return std::sqrt(worst);
    };
    EXPECT_LT(worst_filter(run("winograd int16 8x32")), worst_filter(run("bf16 8x32")) / 2);
    for (const float bad : {NAN, INFINITY}) {
      x.as<float>()[0] = bad;
      EXPECT_FALSE(std::isfinite(run("winograd int16 8x32")[0]));
    }
  }
}

TEST(CpuConv, GroupsAndSplits) {
  check({{2, 12, 6, 7}, 57, square_window(3, 1, 1), 3});
  check({{1, 12, 6, 7}, 8, Window::unit(2), 4, gated()});
  check({{1, 5, 6, 7}, 10, square_window(3, 2, 1), 5});
  for (const Window& window : {Window::unit(2), square_window(3, 1, 1)})
    check({{1, 16, 9, 9}, 100, window, 1, common_epilogues()[3], {5, 64, 31}});
}

TEST(CpuConv, WeightsThatAreNotConstant) {
  for (const int64_t groups : {1, 2, 40}) {
    const Step known = step_of({{2, 40, 9, 8}, 40, square_window(3, 1, 1), groups});
    expect_right(
        make_step(known.op, {known.inputs[0], dense(kF32, known.inputs[1].shape()), dense(kF32, {40})}, known.outputs));
  }
}

TEST(CpuConv, StemsReadAnyLayout) {
  for (const std::vector<int>& order : {std::vector{0, 1, 2, 3}, {0, 2, 3, 1}, {3, 1, 0, 2}}) {
    for (const Window& window : {square_window(6, 2, 2), square_window(3, 1, 1), Window::unit(2)}) {
      Step step = step_of({{2, 3, 20, 30}, 16, window});
      step.inputs[0].layout = strided(kF32, {2, 3, 20, 30}, order).layout.sliced(1, 2, 3, -1);
      expect_right(step);
    }
  }
}

TEST(CpuConv, Epilogues) {
  std::vector<Expr> epilogues = common_epilogues();
  for (const Expr& epilogue : epilogues) EXPECT_TRUE(cpu::form_of(epilogue)) << to_string(epilogue);
  epilogues.push_back(gated());
  for (const Expr& epilogue : epilogues) {
    check({{2, 16, 9, 10}, 83, square_window(3, 1, 1), 1, epilogue});
    check({{2, 75, 5, 11}, 75, square_window(3, 1, 1), 75, epilogue});
  }
}

TEST(CpuConv, EpiloguesThatRoundToAGrid) {
  const Expr epilogue =
      expression(1, [](Terms x) { return minimum(maximum(call(Fn::kRound, leaky(x[0]) / 0.3), -1), 2) * 0.3; });
  EXPECT_EQ(cpu::form_of(epilogue).value().grid.value().step, 0.3F);
  for (const int64_t filters : {1, 5, 16, 27}) check({{1, 2, 3, 5}, filters, Window::unit(2), 1, epilogue});
  check({{1, 11, 4, 5}, 11, square_window(3, 1, 1), 11, epilogue});
}

TEST(CpuConv, BroadcastOperands) {
  const Shape result = {2, 20, 5, 7};
  for (const Expr& epilogue : {common_epilogues()[5], common_epilogues()[7], gated()}) {
    for (const Shape& shape : {Shape{20, 1, 1}, {2, 20, 1, 1}, {5, 1}, {1}, result}) {
      Step step = step_of({{2, 16, 5, 7}, 20, square_window(3, 1, 1), 1, epilogue});
      step.inputs[Conv::kOperands].layout = Layout::dense(shape).broadcast_to(result);
      expect_right(step);
    }
  }
}

TEST(CpuMatMul, AnyStridesAndBatches) {
  const std::vector<std::vector<int>> orders = {{0, 1, 2, 3}, {0, 1, 3, 2}, {0, 2, 1, 3}, {3, 2, 1, 0}};
  for (const Shape& size : {Shape{1, 1, 1}, {1, 33, 70}, {13, 5, 17}, {250, 9, 3}, {7, 300, 64}}) {
    const Shape result = {2, 3, size[0], size[2]};
    for (size_t i = 0; i < orders.size(); ++i) {
      for (const Expr& epilogue : {common_epilogues()[3], common_epilogues()[5]}) {
        expect_right(make_step(
            MatMul{epilogue},
            {strided(kF32, {2, 1, size[0], size[1]}, orders[i]),
             strided(kF32, {1, 3, size[1], size[2]}, orders[(i + 1) % 4]), dense(kF32, {size[2]}), dense(kF32, result)},
            {i == 0 ? dense(kF32, result) : strided(kF32, result, orders[i])}));
      }
      constexpr DType kI32 = DType::kInt32;
      expect_right(make_step(MatMul{},
                             {strided(kI32, {2, 1, size[0], size[1]}, orders[i]),
                              strided(kI32, {1, 3, size[1], size[2]}, orders[(i + 1) % 4]), dense(kI32, {size[2]})},
                             {strided(kI32, result, orders[i])}));
    }
  }
}

TEST(CpuPool, AnyWindow) {
  for (const Window& window : {square_window(2, 2, 0), square_window(5, 1, 2), square_window(3, 2, 2, 2),
                               square_window(13, 1, 6), Window{{3, 2}, {2, 3}, {1, 1}, {1, 0}, {1, 1}, true}}) {
    for (const int64_t channels : {3, 32, 77}) {
      const Shape input = {2, channels, 8, 11};
      for (const Pool& pool :
           {Pool{Pool::Kind::kMax, window}, {Pool::Kind::kMean, window}, {Pool::Kind::kMean, window, true}})
        expect_right(make_step(pool, {pixels(kF32, input)}, {pixels(kF32, window.output_shape(input, channels))}));
    }
  }
}

}  // namespace
}  // namespace planish::testing
