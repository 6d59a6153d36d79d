// Gather, for any type and strides.
#include "ir/ops/gather.h"

#include <algorithm>

#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

constexpr int64_t kBlockElements = 4096;
constexpr int64_t kShortRun = 4;  // Elements of one index. Up to here, a call to copy them costs more than they do.

// The output, the data at index 0, and the indices, all over the output's shape.
Loop loop_of(const Step& step, int axis) {
  const Layout& output = step.outputs[0].layout;
  const Strides& index_strides = step.inputs[1].layout.strides;
  Strides data = step.inputs[0].layout.strides;
  data.insert(data.erase(data.begin() + axis), index_strides.size(), 0);
  Strides indices(output.rank(), 0);
  std::copy(index_strides.begin(), index_strides.end(), indices.begin() + axis);
  return simplified({output, {output.shape, data}, {output.shape, indices}});
}

class GatherKernel final : public TaskKernel {
 public:
  GatherKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        axis_(step.op.as<Gather>()->axis),
        extent_(step.inputs[0].shape()[axis_]),
        stride_(step.inputs[0].layout.strides[axis_]),
        bytes_(size_of(step.outputs[0].dtype)),
        index_bytes_(size_of(step.inputs[1].dtype)),
        blocks_(loop_of(step, axis_), kBlockElements),
        copy_(copy_kernel(machine.isa, bytes_)) {
    set_tasks(blocks_.count(), step.outputs[0].layout.count());
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* /*scratch*/) const override {
    const Blocks::Position at = blocks_.position(task);
    const Block y = blocks_.block(at, 0, launch.outputs[0], bytes_);
    const Block x = blocks_.block(at, 1, launch.inputs[0], bytes_);
    const Block indices = blocks_.block(at, 2, launch.inputs[1], index_bytes_);
    // One index serves a whole row or a whole column, unless both are axes of the indices.
    const int64_t rows = indices.row_stride == 0 ? at.rows : 1;
    const int64_t columns = indices.column_stride == 0 ? at.columns : 1;
    if (rows * columns <= kShortRun && bytes_ == 4) return gather_each<uint32_t>(at, y, x, indices);
    if (rows * columns <= kShortRun && bytes_ == 8) return gather_each<uint64_t>(at, y, x, indices);
    for (int64_t r = 0; r < at.rows; r += rows) {
      for (int64_t c = 0; c < at.columns; c += columns) {
        const auto moved = [&](Block block, int64_t bytes, int64_t further = 0) {
          block.data += (r * block.row_stride + c * block.column_stride + further) * bytes;
          return block;
        };
        copy_(moved(x, bytes_, index_at(moved(indices, index_bytes_).data) * stride_), moved(y, bytes_), rows, columns);
      }
    }
  }

  template <class T>
  void gather_each(const Blocks::Position& at, Block y, Block x, Block indices) const {
    for (int64_t r = 0; r < at.rows; ++r) {
      for (int64_t c = 0; c < at.columns; ++c) {
        const auto place = [&](const Block& block) { return r * block.row_stride + c * block.column_stride; };
        const int64_t index = index_at(indices.data + place(indices) * index_bytes_);
        reinterpret_cast<T*>(y.data)[place(y)] = reinterpret_cast<const T*>(x.data)[place(x) + index * stride_];
      }
    }
  }

  int64_t index_at(const std::byte* address) const {
    const int64_t index =
        index_bytes_ == 4 ? *reinterpret_cast<const int32_t*>(address) : *reinterpret_cast<const int64_t*>(address);
    return std::clamp<int64_t>(index < 0 ? index + extent_ : index, 0, extent_ - 1);
  }

  int axis_;
  int64_t extent_, stride_;
  int64_t bytes_, index_bytes_;
  Blocks blocks_;
  Copy copy_;
};

}  // namespace

std::vector<Tactic> gather_tactics(const Machine& machine, const Step& step) {
  if (step.inputs[0].dtype != step.outputs[0].dtype) return {};
  return only_tactic<GatherKernel>("blocks", machine, step);
}

}  // namespace planish::cpu
