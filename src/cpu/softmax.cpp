// Softmax along any axis, a block of neighbouring lines at a time. Vectors run along a line that is long, and across
// lines that are short; a block whose memory runs the other way goes through a transposed copy.
#include "ir/ops/softmax.h"

#include <algorithm>
#include <array>

#include "base/math.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/fold.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

constexpr int64_t kBlockFloats = 4096;
constexpr int64_t kShortLine = 24;

// The input and the output over the other axes. Blocks run along the last, so it is not one too short for a vector.
Loop lines_of(const Step& step, int axis) {
  Loop lines = simplified(without_axis({step.inputs[0].layout, step.outputs[0].layout}, axis));
  const Shape shape = lines[0].shape;
  if (shape.back() >= kMaxLanes) return lines;
  const auto longest = std::ranges::max_element(shape) - shape.begin();
  for (Layout& layout : lines) {
    std::swap(layout.shape[longest], layout.shape.back());
    std::swap(layout.strides[longest], layout.strides.back());
  }
  return lines;
}

class SoftmaxKernel final : public TaskKernel {
 public:
  SoftmaxKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        op_(*step.op.as<Softmax>()),
        copy_(copy_kernel(machine.isa, sizeof(float))),
        lines_(lines_of(step, op_.axis)),
        length_(step.inputs[0].shape()[op_.axis]),
        steps_{step.inputs[0].layout.strides[op_.axis], step.outputs[0].layout.strides[op_.axis]} {
    const int64_t run = lines_[0].shape.back();
    across_ = run >= 4 && length_ <= (steps_[0] == 1 ? kShortLine : kBlockFloats / 16);
    kernel_ = across_ ? fold_kernels(machine.isa).softmax_of_columns : fold_kernels(machine.isa).softmax_of_rows;
    const bool copies = across_ || steps_[0] != 1 || steps_[1] != 1;
    block_lines_ = std::min(run, round_up(ceil_div(kBlockFloats, length_), across_ ? 16 : copies ? 4 : 1));
    if (copies) reserve(block_lines_ * length_ * static_cast<int64_t>(sizeof(float)));
    set_tasks(lines_[0].count() / run * ceil_div(run, block_lines_), lines_[0].count() * length_ * 3);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t run = lines_[0].shape.back();
    const int64_t blocks = ceil_div(run, block_lines_);
    const int64_t line = task % blocks * block_lines_;
    const int64_t lines = std::min(block_lines_, run - line);
    const auto block = [&](size_t operand, std::byte* address) {
      const float* first = floats(address) + offset_of(lines_[operand], task / blocks * run + line);
      const int64_t pitch = lines_[operand].strides.back();
      return across_ ? block_of(first, steps_[operand], pitch) : block_of(first, pitch, steps_[operand]);
    };
    const Block x = block(0, launch.inputs[0]);
    const Block y = block(1, launch.outputs[0]);
    const int64_t rows = across_ ? length_ : lines;
    const int64_t columns = across_ ? lines : length_;

    const Block staged = {scratch, columns};
    const Block& from = x.column_stride == 1 ? x : staged;
    const Block& to = y.column_stride == 1 ? y : staged;
    if (&from == &staged) copy_(x, staged, rows, columns);
    kernel_(floats(from.data), from.row_stride, floats(to.data), to.row_stride, rows, columns, op_.log);
    if (&to == &staged) copy_(staged, y, rows, columns);
  }

  Softmax op_;
  Copy copy_;
  Loop lines_;
  int64_t length_;
  std::array<int64_t, 2> steps_;  // Along a line of each.
  bool across_;
  Normalise kernel_;
  int64_t block_lines_;
};

}  // namespace

std::vector<Tactic> softmax_tactics(const Machine& machine, const Step& step) {
  return only_tactic<SoftmaxKernel>("lines", machine, step);
}

}  // namespace planish::cpu
