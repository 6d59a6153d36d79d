// What the tests of the CPU's kernels share.
#pragma once

#include "cpu/target.h"
#include "support/steps.h"

namespace planish::testing {

inline constexpr DType kF32 = DType::kFloat32;

// A target for each instruction set that this machine has.
const std::vector<std::unique_ptr<Target>>& cpu_targets();
// Those with integer kernels, which have more instruction sets.
const std::vector<std::unique_ptr<Target>>& integer_targets();
// With bfloat16 too, if the machine has it.
std::unique_ptr<Target> best_cpu_target();
// Checks every tactic, with every instruction set, against the reference.
void expect_right(const Step& step);

// A tensor whose axes lie in memory in `order`, outermost first, with gaps between them.
Operand strided(DType dtype, const Shape& shape, const std::vector<int>& order);
Operand dense(DType dtype, const Shape& shape);

// The memory of the step's first output, given that of each input that is not a constant.
Tensor run_tactic(Target& target, const Step& step, const Tactic& tactic, Tensors inputs);

}  // namespace planish::testing
