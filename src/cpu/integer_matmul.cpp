// Products of int32 matrices. Those of quantised models hold bytes less their zero points, and a short sum of such
// products is exact in float32. So the depth is cut into pieces, and the float kernel takes each piece that allows it.
#include "cpu/integer_matmul.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/math.h"
#include "cpu/kernels/gemm.h"
#include "cpu/walk.h"
#include "ir/ops/matmul.h"

namespace planish::cpu {
namespace {

constexpr int64_t kMaxRows = 128;
constexpr int64_t kPiece = 256;
constexpr double kLargestExact = 1 << 24;

struct Matrix {
  int32_t* data;
  int64_t row_stride, column_stride;

  int32_t& at(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  Matrix from(int64_t row, int64_t column) const { return {&at(row, column), row_stride, column_stride}; }
  // As unsigned, since sums wrap.
  void add(int64_t row, int64_t column, uint32_t term) const {
    at(row, column) = static_cast<int32_t>(static_cast<uint32_t>(at(row, column)) + term);
  }
};

// Returns a bound on the magnitudes.
double to_floats(Matrix x, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  uint32_t bits = 0;
  for (int64_t r = 0; r < rows; ++r)
    for (int64_t c = 0; c < columns; ++c) {
      to[r * pitch + c] = static_cast<float>(x.at(r, c));
      const auto word = static_cast<uint32_t>(x.at(r, c));
      bits |= x.at(r, c) < 0 ? -word : word;
    }
  return static_cast<double>(bits);
}

class IntegerMatMulKernel final : public TaskKernel {
 public:
  IntegerMatMulKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        step_(step),
        gemm_(gemm_kernels(machine.isa)),
        rows_(step.outputs[0].shape().end()[-2]),
        columns_(step.outputs[0].shape().back()),
        depth_(step.inputs[0].shape().back()),
        task_rows_(even_piece(rows_, kMaxRows)),
        width_(int64_t{gemm_.lanes} * (gemm_.max_vectors == 3 ? 2 : 4)) {
    const Shape& result = step.outputs[0].shape();
    for (const Layout& x : {step.inputs[0].layout, step.inputs[1].layout, step.outputs[0].layout})
      batches_.push_back(
          Layout{{x.shape.begin(), x.shape.end() - 2}, {x.strides.begin(), x.strides.end() - 2}}.broadcast_to(
              {result.begin(), result.end() - 2}));
    std::iota(depth_offsets_.begin(), depth_offsets_.end(), 0);
    for (int64_t row = 0; row < kMaxRows; ++row) row_offsets_[row] = row * kPiece;
    constexpr int64_t kBytes = sizeof(float);
    a_at_ = reserve(task_rows_ * kPiece * kBytes);
    panel_at_ = reserve(kPiece * width_ * kBytes);
    sums_at_ = reserve(task_rows_ * width_ * kBytes);
    set_tasks(batches_[2].count() * ceil_div(rows_, task_rows_) * ceil_div(columns_, width_),
              flops(step) / gemm_.lanes + bytes_moved(step) / 4);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t across = ceil_div(columns_, width_);
    const int64_t down = ceil_div(rows_, task_rows_);
    const int64_t row = task / across % down * task_rows_;
    const int64_t column = task % across * width_;
    const int64_t rows = std::min(task_rows_, rows_ - row);
    const int64_t columns = std::min(width_, columns_ - column);
    const auto matrix = [&](std::byte* data, const Operand& operand, const Layout& batch) {
      const Strides& strides = operand.layout.strides;
      return Matrix{reinterpret_cast<int32_t*>(data) + offset_of(batch, task / across / down), strides.end()[-2],
                    strides.back()};
    };
    const Matrix a = matrix(launch.inputs[0], step_.inputs[0], batches_[0]).from(row, 0);
    const Matrix b = matrix(launch.inputs[1], step_.inputs[1], batches_[1]).from(0, column);
    const Matrix y = matrix(launch.outputs[0], step_.outputs[0], batches_[2]).from(row, column);
    const Matrix bias = {reinterpret_cast<int32_t*>(launch.inputs[2]), 0, step_.inputs[2].layout.strides[0]};
    for (int64_t r = 0; r < rows; ++r)
      for (int64_t c = 0; c < columns; ++c) y.at(r, c) = bias.at(0, column + c);

    const int64_t pitch = round_up(columns, gemm_.lanes);
    if (pitch != columns) std::fill_n(floats(scratch + panel_at_), kPiece * pitch, 0.0F);
    for (int64_t k = 0; k < depth_; k += kPiece)
      add_piece(a.from(0, k), b.from(k, 0), y, {rows, std::min(kPiece, depth_ - k), columns, pitch}, scratch);
  }

  void add_piece(Matrix a, Matrix b, Matrix y, std::array<int64_t, 4> extents, std::byte* scratch) const {
    const auto [rows, depth, columns, pitch] = extents;
    float* left = floats(scratch + a_at_);
    float* panel = floats(scratch + panel_at_);
    float* sums = floats(scratch + sums_at_);
    const double largest = to_floats(a, rows, depth, left, kPiece) * to_floats(b, depth, columns, panel, pitch);
    if (largest * static_cast<double>(depth) > kLargestExact) {
      for (int64_t r = 0; r < rows; ++r)
        for (int64_t k = 0; k < depth; ++k)
          for (int64_t c = 0; c < columns; ++c)
            y.add(r, c, static_cast<uint32_t>(a.at(r, k)) * static_cast<uint32_t>(b.at(k, c)));
      return;
    }
    gemm_.multiply({.a = left,
                    .row_offsets = row_offsets_.data(),
                    .depth_offsets = depth_offsets_.data(),
                    .b = panel,
                    .rows = rows,
                    .depth = depth,
                    .columns = columns,
                    .sink = Sink{sums, pitch}});
    for (int64_t r = 0; r < rows; ++r)
      for (int64_t c = 0; c < columns; ++c) y.add(r, c, static_cast<int32_t>(sums[r * pitch + c]));
  }

  const Step& step_;
  const GemmKernels& gemm_;
  int64_t rows_, columns_, depth_;
  int64_t task_rows_, width_;
  std::vector<Layout> batches_;  // Of a, b and the result.
  std::array<int64_t, kMaxRows> row_offsets_;
  std::array<int64_t, kPiece> depth_offsets_;
  int64_t a_at_, panel_at_, sums_at_;
};

}  // namespace

std::vector<Tactic> integer_matmul_tactics(const Machine& machine, const Step& step) {
  if (step.op.as<MatMul>()->epilogue || step.inputs[0].layout.count() == 0) return {};
  return only_tactic<IntegerMatMulKernel>("pieces", machine, step);
}

}  // namespace planish::cpu
