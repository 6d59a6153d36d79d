// Softmax along any axis. One that is not contiguous goes through a transposed copy, a block at a time.
#include "ir/ops/softmax.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/kernels/fold.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

constexpr int64_t kBlockFloats = 4096;

class SoftmaxKernel final : public TaskKernel {
 public:
  SoftmaxKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        op_(*step.op.as<Softmax>()),
        kernels_(fold_kernels(machine.isa)),
        copy_(copy_kernel(machine.isa, sizeof(float))),
        rows_(simplified(without_axis({step.inputs[0].layout, step.outputs[0].layout}, op_.axis))),
        columns_(step.inputs[0].shape()[op_.axis]),
        x_step_(step.inputs[0].layout.strides[op_.axis]),
        y_step_(step.outputs[0].layout.strides[op_.axis]) {
    const bool copies = x_step_ != 1 || y_step_ != 1;
    const int64_t run = rows_[0].shape.back();
    block_rows_ = std::min(run, std::max<int64_t>(kBlockFloats / columns_, copies ? 4 : 1));
    if (copies) reserve(block_rows_ * columns_ * static_cast<int64_t>(sizeof(float)));
    set_tasks(rows_[0].count() / run * ceil_div(run, block_rows_), rows_[0].count() * (2 * columns_ + 40));
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t run = rows_[0].shape.back();
    const int64_t blocks = ceil_div(run, block_rows_);
    const int64_t row = task % blocks * block_rows_;
    const int64_t rows = std::min(block_rows_, run - row);
    const int64_t first = task / blocks * run + row;
    const Block x = block_of(floats(launch.inputs[0]) + offset_of(rows_[0], first), rows_[0].strides.back(), x_step_);
    const Block y = block_of(floats(launch.outputs[0]) + offset_of(rows_[1], first), rows_[1].strides.back(), y_step_);

    const Block staged = {scratch, columns_};
    const Block& from = x_step_ == 1 ? x : staged;
    const Block& to = y_step_ == 1 ? y : staged;
    if (x_step_ != 1) copy_(x, staged, rows, columns_);
    kernels_.softmax(floats(from.data), from.row_stride, floats(to.data), to.row_stride, rows, columns_, op_.log);
    if (y_step_ != 1) copy_(staged, y, rows, columns_);
  }

  Softmax op_;
  const FoldKernels& kernels_;
  Copy copy_;
  Loop rows_;  // The input and the output, over the other axes.
  int64_t columns_, x_step_, y_step_;
  int64_t block_rows_;
};

}  // namespace

std::vector<Tactic> softmax_tactics(const Machine& machine, const Step& step) {
  return only_tactic<SoftmaxKernel>("rows", machine, step);
}

}  // namespace planish::cpu
