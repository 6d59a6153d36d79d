// Resize. A task is a line of the output along the last resized axis; its columns are the densest axis that is not
// resized, as a rule the channels.
#include "ir/ops/resize.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/kernels/stencil.h"
#include "cpu/tactics.h"
#include "cpu/walk.h"

namespace planish::cpu {
namespace {

constexpr int64_t kMaxRows = 64;
constexpr int64_t kMaxColumns = 512;
constexpr int64_t kMinVectorColumns = 7;

class ResizeKernel final : public TaskKernel {
 public:
  ResizeKernel(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        step_(step),
        axes_(step.op.as<Resize>()->axes),
        blend_(stencil_kernels(machine.isa).blend),
        copy_(copy_kernel(machine.isa, sizeof(float))) {
    const Layout& output = step.outputs[0].layout;
    Loop kept = {{output.shape, step.inputs[0].layout.strides}, output};
    lines_ = output;
    std::fill(lines_.shape.begin(), lines_.shape.end(), 1);
    for (size_t i = 0; i < axes_.size(); ++i) {
      kept = without_axis(kept, axes_[i]);
      taps_ *= step.inputs[1 + 2 * i].shape()[1];
      if (i + 1 < axes_.size()) lines_.shape[axes_[i]] = output.shape[axes_[i]];
    }
    kept_ = simplified(kept);
    rows_ = output.shape[axes_.back()];
    block_columns_ = std::min(kept_[0].shape.back(), kMaxColumns);
    reserve(taps_ * static_cast<int64_t>(sizeof(Tap)));
    outer_at_ = reserve(taps_ * static_cast<int64_t>(sizeof(Tap)));
    staged_at_ = reserve(is_direct() ? 0 : kMaxRows * block_columns_ * static_cast<int64_t>(sizeof(float)));
    set_tasks(
        kept_[0].count() / kept_[0].shape.back() * ceil_div(kept_[0].shape.back(), block_columns_) * lines_.count(),
        output.count() * (taps_ + 2) / 8);
  }

 private:
  bool is_direct() const { return kept_[1].strides.back() == 1; }

  // The tables of one resized axis.
  struct Table {
    const int32_t* indices;
    const float* weights;
    int64_t taps, last, step;
    int64_t index_steps[2], weight_steps[2];

    int64_t offset(int64_t row, int64_t tap) const {
      return std::clamp<int64_t>(indices[row * index_steps[0] + tap * index_steps[1]], 0, last) * step;
    }
    float weight(int64_t row, int64_t tap) const { return weights[row * weight_steps[0] + tap * weight_steps[1]]; }

    // Each of `count` taps becomes one for each tap of a row. May work in place.
    int64_t expand(int64_t row, const Tap* from, int64_t count, Tap* to) const {
      for (int64_t t = taps - 1; t >= 0; --t)
        for (int64_t i = 0; i < count; ++i)
          to[t * count + i] = {.offset = from[i].offset + offset(row, t), .weight = from[i].weight * weight(row, t)};
      return count * taps;
    }
  };

  Table table(const Launch& launch, size_t which) const {
    const Layout& input = step_.inputs[0].layout;
    const Layout& indices = step_.inputs[1 + 2 * which].layout;
    const Layout& weights = step_.inputs[2 + 2 * which].layout;
    return {reinterpret_cast<const int32_t*>(launch.inputs[1 + 2 * which]),
            floats(launch.inputs[2 + 2 * which]),
            indices.shape[1],
            input.shape[axes_[which]] - 1,
            input.strides[axes_[which]],
            {indices.strides[0], indices.strides[1]},
            {weights.strides[0], weights.strides[1]}};
  }

  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t extent = kept_[0].shape.back();
    const int64_t across = ceil_div(extent, block_columns_);
    const int64_t column = task % across * block_columns_;
    const int64_t columns = std::min(block_columns_, extent - column);
    const int64_t lines = lines_.count();
    const int64_t line = task / across % lines;
    const int64_t first = task / across / lines * extent + column;
    const float* x = floats(launch.inputs[0]) + offset_of(kept_[0], first);
    float* y = floats(launch.outputs[0]) + offset_of(kept_[1], first) + offset_of(lines_, line);
    const int64_t y_pitch = lines_.strides[axes_.back()];

    auto* taps = reinterpret_cast<Tap*>(scratch);
    auto* outer = reinterpret_cast<Tap*>(scratch + outer_at_);
    outer[0] = {.weight = 1};
    int64_t outer_count = 1;
    int64_t rest = line;
    for (size_t i = axes_.size() - 1; i-- > 0; rest /= lines_.shape[axes_[i]])
      outer_count = table(launch, i).expand(rest % lines_.shape[axes_[i]], outer, outer_count, outer);

    const Table inner = table(launch, axes_.size() - 1);
    if (columns < kMinVectorColumns || kept_[0].strides.back() != 1) {
      const std::span<const Tap> lines_read(outer, outer_count);
      int64_t c = 0;
      for (; c + 3 <= columns; c += 3) blend_scalars<3>(inner, lines_read, c, x, y);
      for (; c < columns; ++c) blend_scalars<1>(inner, lines_read, c, x, y);
      return;
    }
    float* staged = floats(scratch + staged_at_);
    for (int64_t top = 0; top < rows_; top += kMaxRows) {
      const int64_t rows = std::min(kMaxRows, rows_ - top);
      for (int64_t row = 0; row < rows; ++row) {
        inner.expand(top + row, outer, outer_count, taps);
        float* target = is_direct() ? y + (top + row) * y_pitch : staged + row * columns;
        blend_({.x = x, .pixels = 1, .channels = columns, .taps = taps, .tap_count = taps_, .sink = {target}});
      }
      if (!is_direct())
        copy_(block_of(staged, columns), block_of(y + top * y_pitch, y_pitch, kept_[1].strides.back()), rows, columns);
    }
  }

  // For columns that are few, as in an image, or far apart.
  template <int kColumns>
  void blend_scalars(const Table& inner, std::span<const Tap> outer, int64_t column, const float* x, float* y) const {
    const int64_t x_step = kept_[0].strides.back();
    const int64_t y_step = kept_[1].strides.back();
    const int64_t y_pitch = lines_.strides[axes_.back()];
    for (int64_t row = 0; row < rows_; ++row) {
      float sums[kColumns] = {};
      for (int64_t t = 0; t < inner.taps; ++t) {
        const float* source = x + column * x_step + inner.offset(row, t);
        const float weight = inner.weight(row, t);
        for (const Tap& tap : outer)
#pragma GCC unroll 3
          for (int c = 0; c < kColumns; ++c) sums[c] += tap.weight * weight * source[tap.offset + c * x_step];
      }
#pragma GCC unroll 3
      for (int c = 0; c < kColumns; ++c) y[row * y_pitch + (column + c) * y_step] = sums[c];
    }
  }

  const Step& step_;
  std::vector<int> axes_;
  StencilKernel blend_;
  Copy copy_;
  Loop kept_;     // The input and the output, over the axes that are not resized.
  Layout lines_;  // The output, over the resized axes but the last.
  int64_t taps_ = 1;
  int64_t rows_, block_columns_;
  int64_t outer_at_, staged_at_;
};

}  // namespace

std::vector<Tactic> resize_tactics(const Machine& machine, const Step& step) {
  for (size_t i = 1; i < step.inputs.size(); ++i)
    if (step.inputs[i].dtype != (i % 2 == 1 ? DType::kInt32 : DType::kFloat32)) return {};
  if (step.op.as<Resize>()->axes.empty()) return {};
  return only_tactic<ResizeKernel>("lines", machine, step);
}

}  // namespace planish::cpu
