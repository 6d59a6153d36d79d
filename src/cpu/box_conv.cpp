#include "cpu/box_conv.h"

#include <algorithm>

#include "base/math.h"
#include "cpu/walk.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

// With fewer pixels in a task, the weights arrive no faster than they are used. More gain nothing.
constexpr int64_t kMinPixels = 64;
constexpr int64_t kMinPixelsInPlace = 96;  // Threads that share such a box have no patch to fill twice.
constexpr int64_t kMaxPixels = 192;
constexpr int64_t kFewestPixels = 49;  // Where there would be fewer boxes than threads.
static_assert(kMaxPixels * 3 / 2 <= RowKernel::kOverreadPixels);
constexpr int64_t kKeptColumns = 256;  // Of the outputs, those that count against the cache.
constexpr int64_t kFineness = 8;       // The most tasks, over Machine::wanted_tasks().

}  // namespace

BoxConv::BoxConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors,
                 const Packing& packing, int64_t tile_rows)
    : RowKernel(machine),
      gemm_(gemm_kernels(machine.isa)),
      panels_(panels_of(step, gemm_.lanes, vectors)),
      group_words_(ceil_div(step.inputs[1].shape()[1], packing.channels)),
      geometry_(geometry),
      row_pixels_(geometry.x.output) {
  const Conv& conv = *step.op.as<Conv>();
  epilogues_ = conv_epilogues(machine.isa, step);
  reserve(std::max<int64_t>(most_scratch_bytes(epilogues_), 1));  // takes_up() needs some.

  const std::optional<int64_t> pitch = step.inputs[0].layout.pixel_pitch();
  one_row_ = pitch && conv.window == Window::unit(conv.window.rank());
  if (one_row_) {
    const int64_t pixels = geometry.pixels();
    geometry_ = {.channels = geometry.channels,
                 .x = {.input = pixels, .output = pixels, .step = *pitch},
                 .element_bytes = geometry.element_bytes};
  }
  const bool in_place = one_row_ && packing.channels == 1;
  cut_boxes(machine, packing, in_place, tile_rows > 0 ? tile_rows : gemm_.tile_rows[panels_[0].width / gemm_.lanes]);
  if (!in_place) {
    patch_.emplace(machine.isa, geometry_, height_, width_, packing);
    patch_at_ = reserve(patch_->floats() * int64_t{sizeof(float)});
  }
  list_offsets();

  // Many small tasks end closer together than a few large ones, and cost little more, as a thread keeps its patch.
  const auto panels = std::ssize(panels_);
  const int64_t tasks =
      std::clamp(boxes_ * ceil_div(panels, ceil_div(kFinishColumns, panels_[0].width)), machine.wanted_tasks(),
                 machine.pool.threads() == 1 ? 1 : kFineness * machine.wanted_tasks());
  chunk_panels_ = ceil_div(panels, ceil_div(tasks, boxes_));
  chunks_ = ceil_div(panels, chunk_panels_);
  set_tasks(boxes_ * chunks_, flops(step) / (4 * gemm_.lanes) + bytes_moved(step) / 16);
}

// A box is some whole rows of the output or a part of one, so its pixels are consecutive.
void BoxConv::cut_boxes(const Machine& machine, const Packing& packing, bool in_place, int64_t tile_rows) {
  const Geometry& g = geometry_;
  const int64_t read = g.channels * g.z.kernel * std::min(g.y.stride, g.y.kernel) * std::min(g.x.stride, g.x.kernel);
  const int64_t pixel_floats =
      read / packing.channels + std::min(panels_.back().before + panels_.back().width, kKeptColumns);
  int64_t pixels = std::clamp(machine.l2_bytes / 2 / (pixel_floats * int64_t{sizeof(float)}),
                              in_place ? kMinPixelsInPlace : kMinPixels, kMaxPixels);
  // Threads that share a box each fetch all of its input from the other cores, which is slower than fetching weights.
  pixels = std::min(pixels, std::max(kFewestPixels, ceil_div(g.pixels(), machine.pool.threads())));
  if (g.x.output > pixels * 3 / 2) {
    width_ = round_up(even_piece(g.x.output, pixels), tile_rows);
  } else {
    width_ = g.x.output;
    height_ = even_piece(g.y.output, ceil_div(pixels, width_));
  }
  boxes_ = g.images * g.z.output * ceil_div(g.y.output, height_) * ceil_div(g.x.output, width_);
}

void BoxConv::list_offsets() {
  channel_step_ = patch_ ? patch_->channel_step() : 1;
  for (int64_t y = 0; y < height_; ++y)
    for (int64_t x = 0; x < width_; ++x)
      row_offsets_.push_back(patch_ ? patch_->pixel_offset(y, x) : x * geometry_.x.step);
  depth_offsets_.reserve(geometry_.taps() * group_words_);
  for (int64_t tap = 0; tap < geometry_.taps(); ++tap) {
    const int64_t offset = patch_ ? patch_->tap_offset(tap) : 0;
    for (int64_t c = 0; c < group_words_; ++c) depth_offsets_.push_back(offset + c * channel_step_);
  }
}

BoxConv::Task BoxConv::task_of(const Launch& launch, int64_t plane, const Range& y, const Range& x,
                               std::span<const Panel> panels) const {
  const Geometry& g = geometry_;
  return {launch.inputs[0] + plane / g.z.output * g.image_step * g.element_bytes,
          plane % g.z.output,
          y,
          x,
          (plane * g.y.output + y.begin) * g.x.output + x.begin,
          y.size() * x.size(),
          panels};
}

BoxConv::Task BoxConv::task_at(const Launch& launch, int64_t index) const {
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
  return task_of(launch, plane, y, x, rest.first(std::min<size_t>(rest.size(), chunk_panels_)));
}

void BoxConv::multiply(const Launch& launch, const Task& task, Lookahead& lookahead, bool fresh,
                       std::byte* scratch) const {
  if (fresh) patch_->fill(task.image, task.z, task.y.begin, task.x.begin, floats(scratch + patch_at_));
  const int64_t depth = std::ssize(depth_offsets_);
  lookahead.pace(gemm_.steps(task.pixels, depth, task.panels[0].width) * std::ssize(task.panels));
  const Product product = {.a = patch_ ? floats(scratch + patch_at_)
                                       : reinterpret_cast<const float*>(task.image) + task.x.begin * geometry_.x.step,
                           .row_offsets = row_offsets_.data(),
                           .depth_offsets = depth_offsets_.data(),
                           .rows = task.pixels,
                           .depth = depth,
                           .lookahead = &lookahead};
  multiply_box(launch, task, product, fresh, scratch);
}

void BoxConv::run_rows(const Launch& launch, const Range& rows, std::byte* scratch) const {
  const int64_t plane = one_row_ ? 0 : rows.begin / geometry_.y.output;
  const int64_t above = plane * geometry_.y.output;
  const Range y = one_row_ ? Range{0, 1} : Range{rows.begin - above, rows.end - above};
  const Range x = one_row_ ? Range{rows.begin * row_pixels_, rows.end * row_pixels_} : Range{0, row_pixels_};
  const int64_t width = even_piece(x.size(), width_);
  for (int64_t top = y.begin; top < y.end; top += height_) {
    for (int64_t left = x.begin; left < x.end; left += width) {
      const Task task =
          task_of(launch, plane, {top, std::min(top + height_, y.end)}, {left, std::min(left + width, x.end)}, panels_);
      Lookahead nothing;
      multiply(launch, task, nothing, patch_.has_value(), scratch);
    }
  }
}

void BoxConv::look_ahead_to_outputs(const Launch& launch, const Task& task, Lookahead& lookahead) const {
  for_each_run(task, INT64_MAX, [&](std::span<const Panel> panels, const Epilogue::Region& region) {
    epilogues_[panels[0].output].look_ahead(launch, region, lookahead);
  });
}

// A little ahead of the first panel, which goes down all the pixels for one slab of channels after the other.
void BoxConv::look_ahead_in_place(const Task& task, Lookahead& lookahead) const {
  constexpr int64_t kMostSlabs = 32;
  constexpr int kLead = 4;  // Steps.
  const int64_t depth = std::ssize(depth_offsets_);
  const int64_t slab = round_up(ceil_div(depth, kMostSlabs), 2 * kBurstDepth);
  const float* first = reinterpret_cast<const float*>(task.image) + task.x.begin * geometry_.x.step;
  for (int64_t k = 0; k < depth; k += slab)
    lookahead.add(first + k, geometry_.x.step, task.pixels, std::min(slab, depth - k));
  lookahead.hurry(gemm_.steps(task.pixels, depth, task.panels[0].width));
  for (int step = 0; step < kLead; ++step) lookahead.step();
}

void BoxConv::run_task(const Launch& launch, int64_t index, std::byte* scratch) const {
  const Task task = task_at(launch, index);
  Lookahead lookahead;
  // Nothing was fetched for a thread's first task, and most of what it reads lies in the caches of other cores.
  if (is_first_task(scratch)) {
    if (!patch_) look_ahead_in_place(task, lookahead);
    look_ahead_to_outputs(launch, task, lookahead);
  }
  // It fetches its share of the next box's input, and the next task's outputs, unless they are another thread's.
  if (index + chunks_ < tasks() && go_together(index, (index / chunks_ + 1) * chunks_)) {
    const Task next = task_at(launch, index + chunks_);
    const auto share = [&](int64_t done) { return next.x.begin + next.x.size() * done / chunks_; };
    look_ahead(geometry_, next.image, next.y, {share(index % chunks_), share(index % chunks_ + 1)}, lookahead);
  }
  if (index + 1 < tasks() && go_together(index, index + 1))
    look_ahead_to_outputs(launch, task_at(launch, index + 1), lookahead);
  const bool fresh = takes_up(scratch, index / chunks_);
  multiply(launch, task, lookahead, fresh && patch_, scratch);
}

}  // namespace planish::cpu
