// What holds for every kernel.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <thread>

#include "backend/reference_tactic.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "ir/ops/reduce.h"
#include "ir/ops/softmax.h"
#include "support/tensors.h"
#include "targets.h"

namespace planish::testing {
namespace {

using Terms = std::span<const Term>;

Tensor input_of(const Step& step) { return random_tensor({kF32, {step.inputs[0].layout.end()}}, 1); }

TEST(CpuTarget, TheEnvironmentCapsTheInstructionSet) {
  const std::string kind = cpu_targets()[0]->traits().kind;
  EXPECT_TRUE(kind == "cpu-baseline" || kind == "cpu-neon") << kind;
  setenv("PLANISH_CPU_ISA", "mmx", 1);
  EXPECT_THROW(make_cpu_target(1), Error);
  unsetenv("PLANISH_CPU_ISA");
  EXPECT_THROW(make_cpu_target(-1), Error);
  EXPECT_NE(make_cpu_target(1)->traits().model, make_cpu_target(2)->traits().model);
}

TEST(CpuTarget, ResultsDependNeitherOnThreadsNorOnOtherCallers) {
  const Expr silu = expression(1, [](Terms x) { return call(Fn::kSilu, x[0]); });
  const Step step = conv_step({{1, 40, 21, 23}, 70, square_window(3, 1, 1), 1, silu}, Precision::kFp32);
  const Tensor x = input_of(step);
  const std::unique_ptr<Target> one = make_cpu_target(1);
  const std::unique_ptr<Target> many = make_cpu_target(5);
  for (const Tactic& tactic : one->tactics(step, {})) {
    const std::vector<double> expected = run_tactic(*one, step, tactic, {&x, 1}).doubles();
    const auto check = [&] {
      int matches = 0;
      for (const Tactic& other : many->tactics(step, {.wanted = tactic.name}))
        if (other.name == tactic.name) matches += run_tactic(*many, step, other, {&x, 1}).doubles() == expected;
      EXPECT_EQ(matches, 1) << tactic.name;
    };
    const std::jthread other(check);
    check();
  }
}

TEST(CpuTarget, FlushesDenormalsOnlyDuringARun) {
  const Shape shape = {200000};
  const Expr halve = expression(1, [](Terms x) { return x[0] * 0.5; });
  const Step step = make_step(Pointwise{halve}, {dense(kF32, shape)}, {dense(kF32, shape)});
  const Tensor x = random_tensor({kF32, shape}, 1, 1e-38);
  Target& target = *cpu_targets().back();
  EXPECT_EQ(run_tactic(target, step, target.tactics(step, {}).at(0), {&x, 1}).doubles(), std::vector<double>(shape[0]));
  EXPECT_NE(x.as<float>()[0] * 0.5F, 0);
}

TEST(CpuTarget, NaNsGoWhereTheReferencePutsThem) {
  const Shape shape = {1, 40, 4, 5};
  const Expr relu6 = expression(1, [](Terms x) { return minimum(maximum(x[0], 0), 6); });
  const Operand x = pixels(kF32, shape);
  for (const Step& step :
       {conv_step({shape, 35, Window::unit(2), 1, relu6}, Precision::kFp32),
        conv_step({shape, 40, square_window(3, 1, 1), 40, relu6}, Precision::kFp32),
        make_step(Pool{Pool::Kind::kMax, square_window(3, 1, 1)}, {x}, {x}),
        make_step(Pool{Pool::Kind::kMean, square_window(1, 1, 1)}, {x}, {pixels(kF32, {1, 40, 6, 7})}),
        make_step(Reduce{Reduce::Kind::kMax, {1}}, {x}, {dense(kF32, {1, 1, 4, 5})}),
        make_step(Reduce{Reduce::Kind::kMin, {2, 3}}, {x}, {dense(kF32, {1, 40, 1, 1})}),
        make_step(Softmax{1}, {x}, {x})}) {
    const Tensor input = input_of(step);
    input.as<float>()[x.layout.offset + 7 * x.layout.strides[3] + 11] = NAN;
    for (const std::unique_ptr<Target>& target : cpu_targets()) {
      const auto nans = [&](const Tactic& tactic) {
        std::vector<bool> found;
        for (const double y : run_tactic(*target, step, tactic, {&input, 1}).doubles()) found.push_back(std::isnan(y));
        return found;
      };
      for (const Tactic& tactic : target->tactics(step, {}))
        EXPECT_EQ(nans(tactic), nans(reference_tactic(step))) << target->traits().kind << " " << signature(step);
    }
  }
}

}  // namespace
}  // namespace planish::testing
