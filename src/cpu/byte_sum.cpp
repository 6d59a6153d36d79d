// The sum of two quantised tensors, clamped and quantised, as a residual is in a model that quantises every tensor.
#include <algorithm>

#include "cpu/epilogue_form.h"
#include "cpu/kernels/requantize.h"
#include "cpu/program.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"
#include "ir/ops/pointwise.h"

namespace planish::cpu {
namespace {

class SumKernel final : public TaskKernel {
 public:
  SumKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        blocks_(loop_of(step), 8 * Program::kBlock),
        form_(sum_form_of(step.op.as<Pointwise>()->expr).value()),
        add_(add_bytes_kernel(machine.isa)) {
    set_tasks(blocks_.count(), step.outputs[0].layout.count() / 2);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    const Blocks::Position at = blocks_.position(task);
    const auto rows_of = [&](size_t operand, std::byte* first, const Quantizer& quantizer) {
      const Block block = blocks_.block(at, operand, first, 1);
      return Rows{block.data, block.row_stride, quantizer};
    };
    add_({rows_of(1, launch.inputs[0], form_.addends[0]), rows_of(2, launch.inputs[1], form_.addends[1]),
          rows_of(0, launch.outputs[0], form_.result), form_.low, form_.high, at.rows, at.columns});
  }

  Blocks blocks_;
  SumForm form_;
  AddBytes add_;
};

}  // namespace

std::vector<Tactic> byte_sum_tactics(const Machine& machine, const Step& step) {
  if (step.inputs.size() != 2 || !sum_form_of(step.op.as<Pointwise>()->expr)) return {};
  const auto has_long_rows = [](const Layout& layout) {
    return layout.rank() > 0 && layout.strides.back() == 1 && layout.shape.back() >= 16;
  };
  if (!std::ranges::all_of(loop_of(step), has_long_rows)) return {};
  return only_tactic<SumKernel>("sum", machine, step);
}

}  // namespace planish::cpu
