// Batched products of two strided tensors. A task packs one panel of B, and multiplies a run of A's rows by it.
#include "ir/ops/matmul.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/epilogue.h"
#include "cpu/kernels/gemm.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

constexpr int64_t kMaxRows = 240;  // Enough to make packing the panel cheap.

Layout batch_of(const Layout& matrices, const Shape& result) {
  const Layout batch = {{matrices.shape.begin(), matrices.shape.end() - 2},
                        {matrices.strides.begin(), matrices.strides.end() - 2}};
  return batch.broadcast_to({result.begin(), result.end() - 2});
}

class MatMulKernel final : public TaskKernel {
 public:
  MatMulKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        step_(step),
        gemm_(gemm_kernels(machine.isa)),
        copy_(copy_kernel(machine.isa, sizeof(float))),
        epilogue_(machine.isa, step, step.op.as<MatMul>()->epilogue, 0, step.outputs[0].layout.rank() - 1) {
    const Layout& a = step.inputs[0].layout;
    const Shape& result = step.outputs[0].shape();
    a_batch_ = batch_of(a, result);
    b_batch_ = batch_of(step.inputs[1].layout, result);
    rows_ = a.shape[a.rank() - 2];
    columns_ = result.back();
    width_ = gemm_.lanes * (gemm_.max_vectors == 3 ? 2 : 4);
    task_rows_ = even_piece(rows_, kMaxRows);
    for (int64_t row = 0; row < rows_; ++row) row_offsets_.push_back(row * a.strides[a.rank() - 2]);
    for (int64_t k = 0; k < a.shape.back(); ++k) depth_offsets_.push_back(k * a.strides.back());

    const int64_t row_bytes = width_ * static_cast<int64_t>(sizeof(float));
    reserve(epilogue_.scratch_bytes());
    panel_at_ = reserve((a.shape.back() + 1) * row_bytes);
    sums_at_ = reserve(epilogue_.has_sink() ? 0 : task_rows_ * row_bytes);
    set_tasks(a_batch_.count() * ceil_div(rows_, task_rows_) * ceil_div(columns_, width_),
              flops(step) / (4 * gemm_.lanes) + bytes_moved(step) / 8);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t across = ceil_div(columns_, width_);
    const int64_t down = ceil_div(rows_, task_rows_);
    const int64_t matrix = task / across / down;
    const int64_t row = task / across % down * task_rows_;
    const int64_t column = task % across * width_;
    const Epilogue::Region region = {matrix * rows_ + row, std::min(task_rows_, rows_ - row), column,
                                     std::min(width_, columns_ - column)};

    // The bias is packed as one more row.
    const auto depth = static_cast<int64_t>(depth_offsets_.size());
    const int64_t pitch = round_up(region.columns, gemm_.lanes);
    float* panel = floats(scratch + panel_at_);
    if (pitch != region.columns) std::fill_n(panel, depth * pitch, 0.0F);
    const Strides& b_strides = step_.inputs[1].layout.strides;
    const float* b = floats(launch.inputs[1]) + offset_of(b_batch_, matrix) + column * b_strides.back();
    copy_(block_of(b, b_strides[b_strides.size() - 2], b_strides.back()), block_of(panel, pitch), depth,
          region.columns);
    const int64_t bias_step = step_.inputs[2].layout.strides[0];
    copy_(block_of(floats(launch.inputs[2]) + column * bias_step, 0, bias_step), block_of(panel + depth * pitch, 0), 1,
          region.columns);

    float* sums = floats(scratch + sums_at_);
    gemm_.multiply({.a = floats(launch.inputs[0]) + offset_of(a_batch_, matrix),
                    .row_offsets = &row_offsets_[row],
                    .depth_offsets = depth_offsets_.data(),
                    .b = panel,
                    .bias = panel + depth * pitch,
                    .rows = region.rows,
                    .depth = depth,
                    .columns = region.columns,
                    .sink = epilogue_.has_sink() ? epilogue_.sink(launch, region.row, column) : Sink{sums, pitch}});
    if (epilogue_.has_sink()) {
      epilogue_.finish(launch, region, scratch);
    } else {
      epilogue_.finish_from(block_of(sums, pitch), launch, region, scratch);
    }
  }

  const Step& step_;
  const GemmKernels& gemm_;
  Copy copy_;
  Epilogue epilogue_;
  Layout a_batch_, b_batch_;
  int64_t rows_, columns_;
  int64_t task_rows_, width_;
  std::vector<int64_t> row_offsets_, depth_offsets_;
  int64_t panel_at_, sums_at_;
};

}  // namespace

std::vector<Tactic> matmul_tactics(const Machine& machine, const Step& step) {
  if (step.inputs[1].dtype != DType::kFloat32 || step.inputs[2].dtype != DType::kFloat32) return {};
  return only_tactic<MatMulKernel>("panels", machine, step);
}

}  // namespace planish::cpu
