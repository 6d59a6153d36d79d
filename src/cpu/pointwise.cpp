// Pointwise steps: an expression, or a plain copy, over blocks of any strides.
#include "ir/ops/pointwise.h"

#include "cpu/program.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

std::vector<DType> input_types(const Step& step) {
  std::vector<DType> types;
  for (const Operand& input : step.inputs) types.push_back(input.dtype);
  return types;
}

class CopyKernel final : public TaskKernel {
 public:
  CopyKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        bytes_(size_of(step.outputs[0].dtype)),
        blocks_(loop_of(step), 4 * Program::kBlock),
        copy_(copy_kernel(machine.isa, bytes_)) {
    set_tasks(blocks_.count(), step.outputs[0].layout.count() / 2);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    const Blocks::Position at = blocks_.position(task);
    copy_(blocks_.block(at, 1, launch.inputs[0], bytes_), blocks_.block(at, 0, launch.outputs[0], bytes_), at.rows,
          at.columns);
  }

  int64_t bytes_;
  Blocks blocks_;
  Copy copy_;
};

class ExpressionKernel final : public TaskKernel {
 public:
  ExpressionKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        step_(step),
        blocks_(loop_of(step), Program::kBlock),
        program_(machine.isa, step.op.as<Pointwise>()->expr, input_types(step), step.outputs[0].dtype) {
    reserve(program_.scratch_bytes());
    set_tasks(blocks_.count(), program_.cycles(step.outputs[0].layout.count()));
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const Blocks::Position at = blocks_.position(task);
    std::array<Block, kMaxExprInputs> inputs;
    for (size_t i = 0; i < step_.inputs.size(); ++i)
      inputs[i] = blocks_.block(at, i + 1, launch.inputs[i], size_of(step_.inputs[i].dtype));
    const Block output = blocks_.block(at, 0, launch.outputs[0], size_of(step_.outputs[0].dtype));
    program_.run(inputs, output, at.rows, at.columns, scratch);
  }

  const Step& step_;
  Blocks blocks_;
  Program program_;
};

}  // namespace

std::vector<Tactic> pointwise_tactics(const Machine& machine, const Step& step) {
  if (step.inputs.size() > kMaxExprInputs) return {};
  if (step.op.as<Pointwise>()->expr.is_identity() && step.inputs[0].dtype == step.outputs[0].dtype)
    return only_tactic<CopyKernel>("copy", machine, step);
  if (std::vector<Tactic> sum = byte_sum_tactics(machine, step); !sum.empty()) return sum;
  const std::vector<Tactic> table = byte_table_tactics(machine, step);
  return table.empty() ? only_tactic<ExpressionKernel>("blocks", machine, step) : table;
}

}  // namespace planish::cpu
