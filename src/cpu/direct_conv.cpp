// A task is a run of output pixels times a range of panels. What the pixels read stays in L2, where it is or in a
// patch, while the panels stream past.
#include "cpu/direct_conv.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/epilogue.h"
#include "cpu/filters.h"
#include "cpu/kernels/gemm.h"
#include "cpu/patch.h"
#include "cpu/walk.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

// With fewer pixels in a task, the weights arrive no faster than they are used. More gain nothing.
constexpr int64_t kMinPixels = 48;
constexpr int64_t kMaxPixels = 192;
constexpr int64_t kFinishColumns = 64;  // The epilogue follows the sums this closely.

class DirectConv final : public TaskKernel {
 public:
  DirectConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors, WeightStore& weights)
      : TaskKernel(machine),
        gemm_(gemm_kernels(machine.isa)),
        geometry_(geometry),
        panels_(panels_of(step, gemm_.lanes, vectors)),
        filters_(packed_filters(weights, step, panels_)),
        group_channels_(step.inputs[1].shape()[1]) {
    const Conv& conv = *step.op.as<Conv>();
    for (size_t i = 0; i < step.outputs.size(); ++i) epilogues_.emplace_back(machine.isa, step, conv.epilogue, i, 1);
    reserve(epilogues_[0].scratch_bytes());

    const std::optional<int64_t> pitch = step.inputs[0].layout.pixel_pitch();
    const bool in_place = pitch && conv.window == Window::unit(conv.window.rank());
    if (in_place) {  // All the pixels are then one long row.
      const int64_t pixels = geometry.pixels();
      geometry_ = {.channels = geometry.channels, .x = {.input = pixels, .output = pixels, .step = *pitch}};
    }
    cut_boxes(machine, gemm_.tile_rows[panels_[0].width / gemm_.lanes]);
    if (!in_place) {
      patch_.emplace(machine.isa, geometry_, height_, width_);
      patch_at_ = reserve(patch_->floats() * static_cast<int64_t>(sizeof(float)));
    }
    list_offsets();

    const auto panels = static_cast<int64_t>(panels_.size());
    const int64_t chunks = std::min(panels, ceil_div(machine.wanted_tasks(), boxes_));
    chunk_panels_ = ceil_div(panels, chunks);
    set_tasks(boxes_ * ceil_div(panels, chunk_panels_), flops(step) / (4 * gemm_.lanes) + bytes_moved(step) / 16);
  }

 private:
  // A box is some whole rows of the output or a part of one, so its pixels are consecutive.
  void cut_boxes(const Machine& machine, int64_t tile_rows) {
    const Geometry& g = geometry_;
    const int64_t pixel_bytes = g.channels * g.z.kernel * std::min(g.y.stride, g.y.kernel) *
                                std::min(g.x.stride, g.x.kernel) * static_cast<int64_t>(sizeof(float));
    const int64_t pixels = std::clamp(machine.l2_bytes / 4 / pixel_bytes, kMinPixels, kMaxPixels);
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

  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const int64_t across = ceil_div(g.x.output, width_);
    const int64_t down = ceil_div(g.y.output, height_);
    const int64_t box = task % boxes_;
    const int64_t x = box % across * width_;
    const int64_t y = box / across % down * height_;
    const int64_t plane = box / across / down;
    const int64_t pixel = (plane * g.y.output + y) * g.x.output + x;
    const int64_t pixels = std::min(height_, g.y.output - y) * std::min(width_, g.x.output - x);

    const float* image = floats(launch.inputs[0]) + plane / g.z.output * g.image_step;
    if (patch_) patch_->fill(image, plane % g.z.output, y, x, floats(scratch + patch_at_));
    const float* a = patch_ ? floats(scratch + patch_at_) : image + x * g.x.step;

    const auto depth = static_cast<int64_t>(depth_offsets_.size());
    const size_t first = task / boxes_ * chunk_panels_;
    const size_t end = std::min(panels_.size(), first + chunk_panels_);
    int64_t unfinished = 0;
    for (size_t i = first; i < end; ++i) {
      const Panel& panel = panels_[i];
      const Epilogue& epilogue = epilogues_[panel.output];
      gemm_.multiply({.a = a + panel.group * group_channels_ * channel_step_,
                      .row_offsets = row_offsets_.data(),
                      .depth_offsets = depth_offsets_.data(),
                      .b = floats(filters_.get()) + panel.before * depth,
                      .bias = floats(launch.inputs[2]) + panel.filter,
                      .rows = pixels,
                      .depth = depth,
                      .columns = panel.columns,
                      .sink = epilogue.sink(launch, pixel, panel.channel)});
      unfinished += panel.columns;
      if (unfinished < kFinishColumns && i + 1 < end && panels_[i + 1].output == panel.output) continue;
      epilogue.finish(launch, {pixel, pixels, panel.channel + panel.columns - unfinished, unfinished}, scratch);
      unfinished = 0;
    }
  }

  const GemmKernels& gemm_;
  Geometry geometry_;
  std::vector<Panel> panels_;
  Memory filters_;
  int64_t group_channels_;
  std::vector<Epilogue> epilogues_;  // For each output.
  int64_t height_ = 1;               // Of a box.
  int64_t width_ = 1;
  int64_t boxes_ = 1;
  int64_t chunk_panels_ = 1;
  std::optional<Patch> patch_;
  int64_t patch_at_ = 0;
  int64_t channel_step_ = 1;
  std::vector<int64_t> row_offsets_;
  std::vector<int64_t> depth_offsets_;
};

}  // namespace

std::shared_ptr<const Kernel> make_direct_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                               int vectors, WeightStore& weights) {
  return std::make_shared<const DirectConv>(machine, step, geometry, vectors, weights);
}

}  // namespace planish::cpu
