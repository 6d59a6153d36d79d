// A task is a block of tiles times a range of panels, as in winograd_conv.cpp.
#include "cpu/byte_winograd_conv.h"

#include <algorithm>
#include <numeric>

#include "cpu/filters.h"
#include "cpu/kernels/byte_winograd.h"
#include "cpu/kernels/gemm.h"
#include "cpu/walk.h"
#include "cpu/winograd_conv.h"
#include "cpu/winograd_tiles.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

constexpr int kOutputs = ByteWinograd::kOutputs;
constexpr int kSide = ByteWinograd::kFilterPoints;
constexpr int64_t kFewestTiles = 24;  // In a block, or the filters arrive slower than they are used.
constexpr int64_t kMostTiles = 60;
constexpr int64_t kTaskColumns = 64;
constexpr int64_t kWordBytes = sizeof(float);

// [point][pair of input channels][width][2] for each panel.
Tensor pack_points(const Tensor& taps, std::span<const Panel> panels, const ByteWinograd& scheme) {
  const int64_t channels = taps.shape()[1] / kWinogradTaps;
  Tensor packed = Tensor::zeros({DType::kInt16, {taps.shape()[0], kSide * kSide * channels}});
  for (const Panel& panel : panels) {
    const int64_t count = channels * panel.width;
    const float* source = taps.as<float>().data() + panel.before * taps.shape()[1];
    int16_t* target = packed.as<int16_t>().data() + panel.before * packed.shape()[1];
    for (int point = 0; point < kSide * kSide; ++point) {
      std::vector<float> sums(count);
      for (int tap = 0; tap < kWinogradTaps; ++tap) {
        const int factor = scheme.filter[point / kSide][tap / 3] * scheme.filter[point % kSide][tap % 3];
        for (int64_t i = 0; factor != 0 && i < count; ++i)
          sums[i] += static_cast<float>(factor) * source[tap * count + i];
      }
      for (int64_t pair = 0; pair < count; pair += 2 * panel.width) {
        for (int64_t i = pair; i < pair + panel.width; ++i) {
          *target++ = static_cast<int16_t>(sums[i]);
          *target++ = static_cast<int16_t>(sums[i + panel.width]);
        }
      }
    }
  }
  return packed;
}

class ByteWinogradConv final : public TaskKernel {
 public:
  ByteWinogradConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors,
                   WeightStore& weights)
      : TaskKernel(machine),
        gemm_(gemm_kernels(machine.isa)),
        scheme_(byte_winograd(machine.isa, geometry.x.stride)),
        geometry_(geometry),
        tiles_(geometry, kOutputs),
        panels_(panels_of(step, gemm_.lanes, vectors)),
        filter_count_(step.inputs[1].shape()[0]),
        flip_(step.inputs[0].dtype == DType::kInt8 ? 128 : 0),
        padding_(geometry.channels, static_cast<uint8_t>(step.op.as<Conv>()->zero)),
        depth_offsets_(geometry.channels / 2) {
    filters_ = derived_filters(weights, step, panels_, fmt::format("{} points of bytes", scheme_.points),
                               [&](const Tensor& taps) { return pack_points(taps, panels_, scheme_); });
    epilogues_ = conv_epilogues(machine.isa, step);
    reserve(most_scratch_bytes(epilogues_));

    const int64_t points = scheme_.points * scheme_.points;
    const int64_t depth = std::ssize(depth_offsets_);
    const int64_t width = vectors * gemm_.lanes;
    const int64_t most = std::clamp(machine.l2_bytes / 2 / (points * depth * kWordBytes), kFewestTiles, kMostTiles);
    block_tiles_ = std::min(tiles_.count(), round_up(even_piece(tiles_.count(), most), gemm_.tile_rows[vectors]));
    std::iota(depth_offsets_.begin(), depth_offsets_.end(), 0);
    for (int64_t t = 0; t < block_tiles_; ++t) row_offsets_.push_back(t * depth);

    const int64_t blocks = ceil_div(tiles_.count(), block_tiles_);
    const int64_t panels = std::ssize(panels_);
    chunk_panels_ = std::clamp(blocks * panels / machine.wanted_tasks(), int64_t{1}, ceil_div(kTaskColumns, width));
    chunks_ = ceil_div(panels, chunk_panels_);
    pitch_ = chunk_panels_ * width;
    input_step_ = staggered(block_tiles_ * depth);
    sums_step_ = staggered(block_tiles_ * width);
    input_at_ = reserve(points * input_step_ * kWordBytes);
    sums_at_ = reserve(points * sums_step_ * kWordBytes);
    results_at_ = reserve(kOutputs * row_step() * kWordBytes);
    set_tasks(blocks * chunks_, flops(step) / (8 * gemm_.lanes));
  }

 private:
  using Strip = WinogradTiles::Strip;

  int64_t row_step() const { return block_tiles_ * kOutputs * pitch_; }  // Of the results.

  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t block = task / chunks_;
    const Range tiles = tiles_.block(block, block_tiles_);
    if (takes_up(scratch, block)) transform_input(launch.inputs[0], tiles, scratch);

    const size_t first = task % chunks_ * chunk_panels_;
    const size_t end = std::min(panels_.size(), first + chunk_panels_);
    for (size_t i = first, unfinished = first; i < end; ++i) {
      const Panel& panel = panels_[i];
      // Each panel fetches its share of the next block's input.
      Lookahead lookahead;
      tiles_.look_ahead_to_input(launch.inputs[0], tiles.end, block_tiles_, i, panels_.size(), lookahead);
      multiply(panel, tiles.size(), lookahead, scratch);
      const Panel& head = panels_[unfinished];
      scheme_.transform_output({reinterpret_cast<int32_t*>(scratch + sums_at_), sums_step_, tiles.size(), panel.width,
                                reinterpret_cast<int32_t*>(scratch + results_at_) + (panel.channel - head.channel),
                                row_step(), pitch_});
      if (i + 1 < end && panels_[i + 1].output == panel.output) continue;
      finish(launch, head, panel.channel + panel.columns - head.channel, tiles, scratch);
      unfinished = i + 1;
    }
  }

  void transform_input(const std::byte* input, const Range& tiles, std::byte* scratch) const {
    ByteWinograd::Input tile = {.channels = geometry_.channels,
                                .flip = flip_,
                                .zero = static_cast<int16_t>(padding_[0] ^ flip_),
                                .point_step = 2 * input_step_};
    tiles_.for_each_input(tiles, reinterpret_cast<const uint8_t*>(input), padding_.data(), scheme_.points,
                          tile.pixels.data(), tile.shift, [&](int64_t row) {
                            tile.target = reinterpret_cast<int16_t*>(floats(scratch + input_at_) + row_offsets_[row]);
                            scheme_.transform_input(tile);
                          });
  }

  void multiply(const Panel& panel, int64_t tiles, Lookahead& lookahead, std::byte* scratch) const {
    const int64_t depth = std::ssize(depth_offsets_);
    const int points = scheme_.points;
    const float* filters = floats(filters_.get()) + panel.before * kSide * kSide * depth;
    Product product = {.row_offsets = row_offsets_.data(),
                       .depth_offsets = depth_offsets_.data(),
                       .rows = tiles,
                       .depth = depth,
                       .columns = panel.width,
                       .lookahead = &lookahead};
    lookahead.pace(points * points * gemm_.steps(tiles, depth, panel.width));
    for (int point = 0; point < points * points; ++point) {
      const int filter = std::min(point / points, kSide - 1) * kSide + std::min(point % points, kSide - 1);
      product.a = floats(scratch + input_at_) + point * input_step_;
      product.b = filters + filter * depth * panel.width;
      product.sink = {floats(scratch + sums_at_) + point * sums_step_, panel.width};
      gemm_.multiply_wide_bytes(product);
    }
  }

  // The epilogue of the columns from this panel's on.
  void finish(const Launch& launch, const Panel& panel, int64_t columns, const Range& tiles, std::byte* scratch) const {
    const float* bias = floats(launch.inputs[2]) + panel.filter;
    float* results = floats(scratch + results_at_);
    tiles_.for_each_strip(tiles, [&](const Strip& strip) {
      float* row = std::exchange(results, results + round_up(strip.x.size(), kOutputs) * pitch_);
      tiles_.for_each_row(strip, panel.channel, columns, [&](const Epilogue::Region& region) {
        epilogues_[panel.output].finish_integers({row, pitch_, bias + filter_count_, bias}, launch, region, scratch);
        row += row_step();
      });
    });
  }

  const GemmKernels& gemm_;
  const ByteWinograd& scheme_;
  Geometry geometry_;
  WinogradTiles tiles_;
  std::vector<Panel> panels_;
  int64_t filter_count_;
  uint8_t flip_;
  std::vector<uint8_t> padding_;  // A pixel of it.
  std::vector<int64_t> row_offsets_, depth_offsets_;
  Memory filters_;
  std::vector<Epilogue> epilogues_;  // For each output.
  int64_t block_tiles_, chunk_panels_, chunks_;
  int64_t input_step_, sums_step_, pitch_;   // In words.
  int64_t input_at_, sums_at_, results_at_;  // In the scratch.
};

}  // namespace

bool suits_byte_winograd(const Step& step, const Geometry& geometry) {
  return suits_winograd(step, geometry) && geometry.channel_step == 1 &&
         geometry.channels % ByteWinograd::kChannelRun == 0 && geometry.channels <= ByteWinograd::kMaxChannels;
}

bool byte_winograd_may_pay(const Geometry& geometry) {
  return WinogradTiles(geometry, kOutputs).count() >= kFewestTiles;
}

std::shared_ptr<const Kernel> make_byte_winograd_conv(const Machine& machine, const Step& step,
                                                      const Geometry& geometry, int vectors, WeightStore& weights) {
  return std::make_shared<const ByteWinogradConv>(machine, step, geometry, vectors, weights);
}

}  // namespace planish::cpu
