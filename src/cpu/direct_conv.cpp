// A task is a box of output pixels times a range of panels. What the pixels read stays in L2, where it is or in a
// patch, while the panels stream past.
#include "cpu/direct_conv.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/epilogue.h"
#include "cpu/filters.h"
#include "cpu/kernels/pairs.h"
#include "cpu/patch.h"
#include "cpu/walk.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

// With fewer pixels in a task, the weights arrive no faster than they are used. More gain nothing.
constexpr int64_t kMinPixels = 64;
constexpr int64_t kMinPixelsInPlace = 96;  // Threads that share such a box have no patch to fill twice.
constexpr int64_t kMaxPixels = 192;
constexpr int64_t kKeptColumns = 256;  // Of the outputs, those that count against the cache.
constexpr int64_t kFineness = 8;       // The most tasks, over Machine::wanted_tasks().
constexpr int64_t kFinishColumns = 64;  // The epilogue follows the sums this closely.

class DirectConv final : public TaskKernel {
 public:
  DirectConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors, Arithmetic arithmetic,
             WeightStore& weights)
      : TaskKernel(machine),
        gemm_(gemm_kernels(machine.isa)),
        geometry_(geometry),
        panels_(panels_of(step, gemm_.lanes, vectors)),
        filter_shape_(step.inputs[1].shape()),
        tiles_(arithmetic == Arithmetic::kTiles ? &pair_kernels(machine.isa) : nullptr) {
    const bool pairs = arithmetic != Arithmetic::kFloats;
    multiply_ = tiles_ ? tiles_->multiply_tiles : pairs ? gemm_.multiply_pairs : gemm_.multiply;
    if (step.inputs[1].constant)
      filters_ = pairs ? paired_filters(weights, step, panels_, machine.isa) : packed_filters(weights, step, panels_);
    group_channels_ = ceil_div(filter_shape_[1], pairs ? 2 : 1);
    panel_depth_ = round_up(geometry.taps() * group_channels_, pairs ? kTileSide : 1);
    const Conv& conv = *step.op.as<Conv>();
    for (size_t i = 0; i < step.outputs.size(); ++i) epilogues_.emplace_back(machine.isa, step, conv.epilogue, i, 1);
    reserve(epilogues_[0].scratch_bytes());

    const std::optional<int64_t> pitch = step.inputs[0].layout.pixel_pitch();
    const bool one_row = pitch && conv.window == Window::unit(conv.window.rank());
    if (one_row) {  // All the pixels are then one long row.
      const int64_t pixels = geometry.pixels();
      geometry_ = {.channels = geometry.channels, .x = {.input = pixels, .output = pixels, .step = *pitch}};
    }
    const bool in_place = one_row && !pairs;
    cut_boxes(machine, pairs, in_place, tiles_ ? 2 * kTileSide : gemm_.tile_rows[panels_[0].width / gemm_.lanes]);
    if (!in_place) {
      patch_.emplace(machine.isa, geometry_, height_, width_, pairs);
      patch_at_ = reserve(patch_->floats() * static_cast<int64_t>(sizeof(float)));
    }
    list_offsets();
    if (tiles_) {
      // AMX wants evenly spaced rows, in whole tiles: the patch, if it is such a matrix, or else a copy of each window.
      const bool is_matrix = one_row && panel_depth_ == group_channels_;
      matrix_offsets_[1] = is_matrix ? patch_->pixel_offset(0, 1) : (panel_depth_ / kTileSide | 1) * kTileSide;
      const int64_t rows = is_matrix ? 2 * kTileSide : round_up(height_ * width_, 2 * kTileSide);
      const int64_t room = reserve(rows * matrix_offsets_[1] * int64_t{sizeof(float)});
      matrix_at_ = is_matrix ? patch_at_ : room;
    }
    if (!filters_) panel_at_ = reserve(std::ssize(depth_offsets_) * vectors * gemm_.lanes * int64_t{sizeof(float)});

    const auto panels = static_cast<int64_t>(panels_.size());
    // Many small tasks end closer together than a few large ones, and cost little more, as a thread keeps its patch.
    const int64_t tasks = std::clamp(boxes_ * ceil_div(panels, ceil_div(kFinishColumns, panels_[0].width)),
                                     machine.wanted_tasks(), machine.pool.threads() == 1 ? 1 : kFineness * machine.wanted_tasks());
    chunk_panels_ = ceil_div(panels, ceil_div(tasks, boxes_));
    chunks_ = ceil_div(panels, chunk_panels_);
    set_tasks(boxes_ * chunks_, flops(step) / (4 * gemm_.lanes) + bytes_moved(step) / 16);
  }

 private:
  // A box is some whole rows of the output or a part of one, so its pixels are consecutive.
  void cut_boxes(const Machine& machine, bool pairs, bool in_place, int64_t tile_rows) {
    const Geometry& g = geometry_;
    const int64_t read = g.channels * g.z.kernel * std::min(g.y.stride, g.y.kernel) * std::min(g.x.stride, g.x.kernel);
    const int64_t pixel_floats = read / (pairs ? 2 : 1) + std::min(panels_.back().before + panels_.back().width, kKeptColumns);
    const int64_t pixels = std::clamp(machine.l2_bytes / 2 / (pixel_floats * int64_t{sizeof(float)}),
                                      in_place ? kMinPixelsInPlace : kMinPixels, kMaxPixels);
    if (g.x.output > pixels * 3 / 2) {
      width_ = round_up(even_piece(g.x.output, pixels), tile_rows);
    } else {
      width_ = g.x.output;
      height_ = even_piece(g.y.output, ceil_div(pixels, width_));
    }
    boxes_ = g.images * g.z.output * ceil_div(g.y.output, height_) * ceil_div(g.x.output, width_);
  }

  void list_offsets() {
    channel_step_ = patch_ ? patch_->channel_step() : 1;
    for (int64_t y = 0; y < height_; ++y)
      for (int64_t x = 0; x < width_; ++x)
        row_offsets_.push_back(patch_ ? patch_->pixel_offset(y, x) : x * geometry_.x.step);
    depth_offsets_.reserve(geometry_.taps() * group_channels_);
    for (int64_t tap = 0; tap < geometry_.taps(); ++tap) {
      const int64_t offset = patch_ ? patch_->tap_offset(tap) : 0;
      for (int64_t c = 0; c < group_channels_; ++c) depth_offsets_.push_back(offset + c * channel_step_);
    }
  }

  struct Task {
    const float* image;
    int64_t z;
    Range y, x;
    int64_t pixel, pixels;  // Counting through the whole output.
    std::span<const Panel> panels;
  };

  Task task_at(const Launch& launch, int64_t index) const {
    const Geometry& g = geometry_;
    const int64_t across = ceil_div(g.x.output, width_);
    const int64_t down = ceil_div(g.y.output, height_);
    const int64_t box = index / chunks_;
    const int64_t left = box % across * width_;
    const int64_t top = box / across % down * height_;
    const int64_t plane = box / across / down;
    const Range y = {top, std::min(top + height_, g.y.output)};
    const Range x = {left, std::min(left + width_, g.x.output)};
    const std::span<const Panel> rest = std::span(panels_).subspan(index % chunks_ * chunk_panels_);
    return {floats(launch.inputs[0]) + plane / g.z.output * g.image_step,
            plane % g.z.output,
            y,
            x,
            (plane * g.y.output + top) * g.x.output + left,
            y.size() * x.size(),
            rest.first(std::min<size_t>(rest.size(), chunk_panels_))};
  }

  // Calls visit(panels, region) for each run of a task's panels that go to one output, of about `columns` at most.
  template <class Visit>
  static void for_each_run(const Task& task, int64_t columns, const Visit& visit) {
    for (auto first = task.panels.begin(), end = first; first != task.panels.end(); first = end) {
      Epilogue::Region region = {task.pixel, task.pixels, first->channel, 0};
      for (; end != task.panels.end() && end->output == first->output && region.columns < columns; ++end)
        region.columns += end->columns;
      visit(std::span(first, end), region);
    }
  }

  void copy_windows(const float* patch, int64_t pixels, float* matrix) const {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      float* const row = matrix + pixel * matrix_offsets_[1];
      for (size_t k = 0; k < depth_offsets_.size(); k += group_channels_)
        std::copy_n(patch + row_offsets_[pixel] + depth_offsets_[k], group_channels_, row + k);
      std::fill(row + depth_offsets_.size(), row + panel_depth_, 0.0F);
    }
  }

  void run_task(const Launch& launch, int64_t index, std::byte* scratch) const override {
    const Task task = task_at(launch, index);
    const bool fresh = patch_ && takes_up(scratch, index / chunks_);
    if (fresh) patch_->fill(task.image, task.z, task.y.begin, task.x.begin, floats(scratch + patch_at_));
    const float* a = patch_ ? floats(scratch + patch_at_) : task.image + task.x.begin * geometry_.x.step;
    const int64_t depth = tiles_ ? panel_depth_ : std::ssize(depth_offsets_);
    if (tiles_) {
      if (fresh && matrix_at_ != patch_at_) copy_windows(a, task.pixels, floats(scratch + matrix_at_));
      a = floats(scratch + matrix_at_);
      tiles_->begin_tiles();
    }

    // It fetches its share of the next box's input, and the next task's outputs.
    Lookahead lookahead;
    if (index + chunks_ < tasks()) {
      const Task next = task_at(launch, index + chunks_);
      const auto share = [&](int64_t done) { return next.x.begin + next.x.size() * done / chunks_; };
      look_ahead(geometry_, next.image, next.y, {share(index % chunks_), share(index % chunks_ + 1)}, lookahead);
    }
    if (index + 1 < tasks()) {
      const Task next = task_at(launch, index + 1);
      for_each_run(next, INT64_MAX, [&](std::span<const Panel> panels, const Epilogue::Region& region) {
        epilogues_[panels[0].output].look_ahead(launch, region, lookahead);
      });
      const int64_t rows = tiles_ ? ceil_div(task.pixels, 4) : task.pixels;  // A block of tiles is four register tiles.
      lookahead.pace(gemm_.steps(rows, depth, task.panels[0].width) * std::ssize(task.panels));
    }

    for_each_run(task, kFinishColumns, [&](std::span<const Panel> panels, const Epilogue::Region& region) {
      const Epilogue& epilogue = epilogues_[panels[0].output];
      for (const Panel& panel : panels) {
        float* b = filters_ ? floats(filters_.get()) + panel.before * panel_depth_ : floats(scratch + panel_at_);
        if (!filters_) pack_panel(floats(launch.inputs[1]), filter_shape_, panel, b);
        multiply_({.a = a + panel.group * group_channels_ * channel_step_,
                   .row_offsets = tiles_ ? matrix_offsets_.data() : row_offsets_.data(),
                   .depth_offsets = depth_offsets_.data(),
                   .b = b,
                   .bias = floats(launch.inputs[2]) + panel.filter,
                   .rows = task.pixels,
                   .depth = depth,
                   .columns = panel.columns,
                   .sink = epilogue.sink(launch, task.pixel, panel.channel),
                   .lookahead = &lookahead});
      }
      epilogue.finish(launch, region, scratch);
    });
    if (tiles_) tiles_->end_tiles();
  }

  const GemmKernels& gemm_;
  Geometry geometry_;
  std::vector<Panel> panels_;
  const Shape& filter_shape_;
  const PairKernels* tiles_;  // Null without AMX.
  void (*multiply_)(const Product& product);
  Memory filters_;  // Null if the weights are not constant: then a task packs each of its panels.
  int64_t panel_at_ = 0;
  int64_t group_channels_;  // Or their pairs, as in every depth.
  int64_t panel_depth_;
  int64_t matrix_at_ = 0;
  std::array<int64_t, 2> matrix_offsets_ = {};  // Of its first rows.
  std::vector<Epilogue> epilogues_;             // For each output.
  int64_t height_ = 1;                          // Of a box.
  int64_t width_ = 1;
  int64_t boxes_ = 1;
  int64_t chunk_panels_ = 1;
  int64_t chunks_ = 1;
  std::optional<Patch> patch_;
  int64_t patch_at_ = 0;
  int64_t channel_step_ = 1;
  std::vector<int64_t> row_offsets_;
  std::vector<int64_t> depth_offsets_;
};

}  // namespace

std::shared_ptr<const Kernel> make_direct_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                               int vectors, Arithmetic arithmetic, WeightStore& weights) {
  return std::make_shared<const DirectConv>(machine, step, geometry, vectors, arithmetic, weights);
}

}  // namespace planish::cpu
