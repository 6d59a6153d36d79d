#include "cpu/direct_conv.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/box_conv.h"
#include "cpu/kernels/pairs.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

class DirectConv : public BoxConv {
 public:
  DirectConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors, bool pairs,
             WeightStore& weights, int64_t tile_rows = 0)
      : BoxConv(
            machine, step, geometry, vectors,
            pairs ? Packing{2, pair_kernels(machine.isa).narrow} : Packing{1, copy_kernel(machine.isa, kFloatBytes)},
            tile_rows),
        multiply_(pairs ? gemm_.multiply_pairs : gemm_.multiply),
        panel_depth_(round_up(std::ssize(depth_offsets_), pairs ? kTileSide : 1)),
        filter_shape_(step.inputs[1].shape()) {
    if (step.inputs[1].constant) {
      filters_ = pairs ? paired_filters(weights, step, panels_, machine.isa) : packed_filters(weights, step, panels_);
    } else {
      panel_at_ = reserve(panel_depth_ * vectors * gemm_.lanes * kFloatBytes);
    }
  }

 protected:
  void multiply_box(const Launch& launch, const Task& task, Product product, bool /*fresh*/,
                    std::byte* scratch) const override {
    const float* a = product.a;
    for_each_run(task, kFinishColumns, [&](std::span<const Panel> panels, const Epilogue::Region& region) {
      const Epilogue& epilogue = epilogues_[panels[0].output];
      for (const Panel& panel : panels) {
        float* b = filters_ ? floats(filters_.get()) + panel.before * panel_depth_ : floats(scratch + panel_at_);
        if (!filters_) pack_panel(floats(launch.inputs[1]), filter_shape_, panel, b);
        product.a = a + panel.group * group_words_ * channel_step_;
        product.b = b;
        product.bias = floats(launch.inputs[2]) + panel.filter;
        product.columns = panel.columns;
        product.sink = epilogue.sink(launch, task.pixel, panel.channel);
        multiply_(product);
      }
      epilogue.finish(launch, region, scratch);
    });
  }

  void (*multiply_)(const Product& product);
  const int64_t panel_depth_;

 private:
  const Shape& filter_shape_;
  Memory filters_;  // Null if the weights are not constant: then a task packs each of its panels.
  int64_t panel_at_ = 0;
};

// AMX wants evenly spaced rows, in whole tiles: the patch, if it is such a matrix, or else a copy of each window.
class TileConv final : public DirectConv {
 public:
  TileConv(const Machine& machine, const Step& step, const Geometry& geometry, WeightStore& weights)
      : DirectConv(machine, step, geometry, 2, true, weights, 2 * kTileSide),
        tiles_(pair_kernels(machine.isa)),
        is_matrix_(one_row_ && panel_depth_ == group_words_ && row_offsets_.size() > 1),
        offsets_{0, is_matrix_ ? row_offsets_[1] : (panel_depth_ / kTileSide | 1) * kTileSide} {
    multiply_ = tiles_.multiply_tiles;
    // After a patch that is the matrix, this is room for its last tiles to reach into.
    const int64_t rows = is_matrix_ ? 2 * kTileSide : round_up(std::ssize(row_offsets_), 2 * kTileSide);
    matrix_at_ = reserve(rows * offsets_[1] * kFloatBytes);
  }

 private:
  void copy_windows(const float* patch, int64_t pixels, float* matrix) const {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      float* const row = matrix + pixel * offsets_[1];
      for (size_t k = 0; k < depth_offsets_.size(); k += group_words_)
        std::copy_n(patch + row_offsets_[pixel] + depth_offsets_[k], group_words_, row + k);
      std::fill(row + depth_offsets_.size(), row + panel_depth_, 0.0F);
    }
  }

  void multiply_box(const Launch& launch, const Task& task, Product product, bool fresh,
                    std::byte* scratch) const override {
    if (!is_matrix_) {
      if (fresh) copy_windows(product.a, task.pixels, floats(scratch + matrix_at_));
      product.a = floats(scratch + matrix_at_);
    }
    product.row_offsets = offsets_.data();
    product.depth = panel_depth_;
    // A block of tiles is four register tiles.
    product.lookahead->pace(gemm_.steps(ceil_div(task.pixels, 4), panel_depth_, task.panels[0].width) *
                            std::ssize(task.panels));
    tiles_.begin_tiles();
    DirectConv::multiply_box(launch, task, product, fresh, scratch);
    tiles_.end_tiles();
  }

  const PairKernels& tiles_;
  const bool is_matrix_;
  const std::array<int64_t, 2> offsets_;  // Of its first rows.
  int64_t matrix_at_;
};

class DotConv final : public BoxConv {
 public:
  DotConv(const Machine& machine, const Step& step, const Geometry& geometry)
      : BoxConv(machine, step, geometry, 1, Packing{1, copy_kernel(machine.isa, kFloatBytes)}) {}

 private:
  void multiply_box(const Launch& launch, const Task& task, Product product, bool /*fresh*/,
                    std::byte* scratch) const override {
    product.b = floats(launch.inputs[1]);
    product.bias = floats(launch.inputs[2]);
    product.columns = panels_[0].columns;
    product.sink = epilogues_[0].sink(launch, task.pixel, 0);
    gemm_.multiply_dots(product);
    epilogues_[0].finish(launch, {task.pixel, task.pixels, 0, product.columns}, scratch);
  }
};

}  // namespace

bool suits_dots(const Machine& machine, const Step& step) {
  const Conv& conv = *step.op.as<Conv>();
  const int64_t lanes = gemm_kernels(machine.isa).lanes;
  const Operand& weights = step.inputs[1];
  return conv.groups == 1 && step.outputs.size() == 1 && conv.window == Window::unit(conv.window.rank()) &&
         step.inputs[0].layout.pixel_pitch() && weights.dtype == DType::kFloat32 && 2 * weights.shape()[0] <= lanes &&
         weights.shape()[1] >= std::max(lanes, 4 * weights.shape()[0]);
}

std::shared_ptr<const Kernel> make_dot_conv(const Machine& machine, const Step& step, const Geometry& geometry) {
  return std::make_shared<const DotConv>(machine, step, geometry);
}

std::shared_ptr<const Kernel> make_direct_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                               int vectors, Arithmetic arithmetic, WeightStore& weights) {
  if (arithmetic == Arithmetic::kTiles) return std::make_shared<const TileConv>(machine, step, geometry, weights);
  return std::make_shared<const DirectConv>(machine, step, geometry, vectors, arithmetic == Arithmetic::kPairs,
                                            weights);
}

}  // namespace planish::cpu
