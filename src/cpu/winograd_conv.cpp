// A thread transforms the input of a block of tiles once. Then, for each panel, it takes a product of tiles by filters
// at every point, and transforms the sums back. Nothing transformed leaves its scratch.
#include "cpu/winograd_conv.h"

#include <algorithm>
#include <utility>

#include "base/math.h"
#include "cpu/epilogue.h"
#include "cpu/filters.h"
#include "cpu/integer_filters.h"
#include "cpu/kernels/pairs.h"
#include "cpu/kernels/winograd.h"
#include "cpu/walk.h"
#include "cpu/winograd_tiles.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

constexpr int64_t kMinChannels = 8;             // With fewer, the transforms cost more than they save.
constexpr int64_t kMaxKeptFilters = 128 * 128;  // Input times output channels.
constexpr int64_t kMinTiles = 25;               // In a block, or the filters arrive slower than they are used.
constexpr int64_t kTaskColumns = 64;
constexpr int64_t kFloatBytes = sizeof(float);

class WinogradConv final : public TaskKernel {
 public:
  WinogradConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors, bool integers,
               WeightStore& weights)
      : TaskKernel(machine),
        gemm_(gemm_kernels(machine.isa)),
        scheme_(winograd_kernels(machine.isa, geometry.x.stride)),
        geometry_(geometry),
        panels_(panels_of(step, gemm_.lanes, vectors)),
        keeps_(integers || keeps_transformed_filters(step)),
        zeros_(geometry.channels),
        tiles_(geometry, kTileOutputs) {
    if (integers) {
      integers_.emplace(weights, step, panels_, scheme_);
      to_integers_ = pair_kernels(machine.isa).to_integers;
    } else {
      filters_ = keeps_ ? winograd_filters(weights, step, panels_, scheme_) : packed_filters(weights, step, panels_);
    }
    const int64_t depth = integers ? integers_->depth() : geometry.channels;
    epilogues_ = conv_epilogues(machine.isa, step);
    const int64_t tile_rows = gemm_.tile_rows[panels_[0].width / gemm_.lanes];
    // Threads that share a block each transform its input, so give each its own if that costs no transforms of filters.
    const int64_t most = keeps_
                             ? std::clamp(ceil_div(tiles_.count(), machine.pool.threads()), kMinTiles, kWinogradTiles)
                             : kWinogradTiles;
    block_tiles_ = std::min(tiles_.count(), round_up(even_piece(tiles_.count(), most), tile_rows));

    // The tiles that share a register tile are interleaved, so a product reads its input as one stream.
    const int64_t channels = round_up(depth, kChannelRun);
    run_step_ = tile_rows * kChannelRun;
    for (int64_t t = 0; t < block_tiles_; ++t)
      row_offsets_.push_back(t / tile_rows * tile_rows * channels + t % tile_rows * kChannelRun);
    for (int64_t c = 0; c < depth; ++c) depth_offsets_.push_back(c / kChannelRun * run_step_ + c % kChannelRun);

    const int64_t points = scheme_.points * scheme_.points;
    const int64_t width = vectors * gemm_.lanes;
    input_step_ = staggered(round_up(block_tiles_, tile_rows) * channels);
    sums_step_ = staggered(block_tiles_ * width);
    filter_step_ = staggered(geometry.channels * width);
    reserve(most_scratch_bytes(epilogues_));
    input_at_ = reserve(points * input_step_ * kFloatBytes);
    sums_at_ = reserve(scheme_.sums * scheme_.sums * sums_step_ * kFloatBytes);
    filters_at_ = reserve(keeps_ ? 0 : kFilterPoints * filter_step_ * kFloatBytes);
    if (integers) {
      scale_pitch_ = round_up(points, kChannelRun);
      scales_at_ = reserve(block_tiles_ * scale_pitch_ * kFloatBytes);
      staged_at_ = reserve(points * round_up(geometry.channels, kChannelRun) * kFloatBytes);
    }

    const int64_t blocks = ceil_div(tiles_.count(), block_tiles_);
    const auto panels = static_cast<int64_t>(panels_.size());
    chunk_panels_ = std::clamp(blocks * panels / machine.wanted_tasks(), int64_t{1}, ceil_div(kTaskColumns, width));
    chunks_ = ceil_div(panels, chunk_panels_);
    set_tasks(blocks * chunks_, flops(step) / (8 * gemm_.lanes));
  }

 private:
  using Strip = WinogradTiles::Strip;

  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const int64_t block = task / chunks_;
    const Range tiles = tiles_.block(block, block_tiles_);
    const float* input = floats(launch.inputs[0]);
    if (takes_up(scratch, block)) transform_input(input, tiles, scratch);

    const size_t first = task % chunks_ * chunk_panels_;
    const size_t end = std::min(panels_.size(), first + chunk_panels_);
    int64_t unfinished = 0;
    for (size_t i = first; i < end; ++i) {
      const Panel& panel = panels_[i];
      // Each panel fetches its own outputs, its share of the next block's input, and the next panel's taps.
      Lookahead lookahead;
      tiles_.for_each_strip(tiles, [&](const Strip& strip) {
        tiles_.for_each_row(strip, panel.channel, panel.columns, [&](const Epilogue::Region& region) {
          epilogues_[panel.output].look_ahead(launch, region, lookahead);
        });
      });
      tiles_.look_ahead_to_input(input, tiles.end, block_tiles_, i, panels_.size(), lookahead);
      if (!keeps_ && i + 1 < panels_.size())
        lookahead.add(filters_of(panels_[i + 1]), 0, 1, kWinogradTaps * geometry_.channels * panels_[i + 1].width);
      multiply(panel, tiles.size(), lookahead, scratch);
      unfinished += panel.columns;
      const bool finishes = i + 1 == end || panels_[i + 1].output != panel.output;
      transform_output(launch, panel, tiles, finishes ? std::exchange(unfinished, 0) : 0, scratch);
    }
  }

  void transform_input(const float* input, const Range& tiles, std::byte* scratch) const {
    const Geometry& g = geometry_;
    const int64_t side = scheme_.points;
    const int64_t columns = round_up(g.channels, kChannelRun);
    TileInput tile = {.channels = g.channels,
                      .point_step = integers_ ? columns : input_step_,
                      .run_step = integers_ ? kChannelRun : run_step_};
    tiles_.for_each_input(tiles, input, zeros_.data(), side, tile.pixels.data(), tile.shift, [&](int64_t row) {
      float* target = floats(scratch + input_at_) + row_offsets_[row];
      tile.target = integers_ ? floats(scratch + staged_at_) : target;
      scheme_.transform_input(tile);
      if (integers_)
        to_integers_({tile.target, side * side, columns, integers_->gains(), target, input_step_, run_step_,
                      floats(scratch + scales_at_) + row * scale_pitch_, integers_->factors()});
    });
  }

  const float* filters_of(const Panel& panel) const {
    if (integers_) return integers_->pairs(panel);
    return floats(filters_.get()) +
           panel.before * geometry_.channels * (keeps_ ? kFilterPoints * kFilterPoints : kWinogradTaps);
  }

  void multiply(const Panel& panel, int64_t tiles, Lookahead& lookahead, std::byte* scratch) const {
    const int64_t depth = std::ssize(depth_offsets_);
    const int64_t count = depth * panel.width;  // Of the filters of one tap, or of one point.
    const float* filters = filters_of(panel);
    const int points = scheme_.points;
    const int sums = scheme_.sums;
    Product product = {.row_offsets = row_offsets_.data(),
                       .depth_offsets = depth_offsets_.data(),
                       .rows = tiles,
                       .depth = depth,
                       .columns = panel.width,
                       .lookahead = &lookahead,
                       .scale_pitch = scale_pitch_};
    lookahead.pace(points * points * gemm_.steps(tiles, depth, panel.width));
    for (int y = 0; y < points; ++y) {
      float* fresh = floats(scratch + filters_at_);
      if (!keeps_ && y < kFilterPoints) scheme_.transform_filters(filters, count, y, fresh, filter_step_);
      for (int x = 0; x < points; ++x) {
        const int point = y * points + x;
        product.a = floats(scratch + input_at_) + point * input_step_;
        product.b = keeps_ ? filters + filter_point(y, x) * count : fresh + filter_point(0, x) * filter_step_;
        product.scales = floats(scratch + scales_at_) + point;
        const bool first = y < sums && x < sums;
        float* sum =
            floats(scratch + sums_at_) + ((y < sums ? y : y - sums) * sums + (x < sums ? x : x - sums)) * sums_step_;
        product.sink = {sum, panel.width, first ? nullptr : sum, panel.width};
        (integers_ ? gemm_.multiply_integers : gemm_.multiply)(product);
      }
    }
  }

  // Also applies the epilogue to the `finished` columns that end with this panel's.
  void transform_output(const Launch& launch, const Panel& panel, const Range& tiles, int64_t finished,
                        std::byte* scratch) const {
    const Geometry& g = geometry_;
    const Epilogue& epilogue = epilogues_[panel.output];
    TileOutput tile = {.sums = floats(scratch + sums_at_),
                       .point_step = sums_step_,
                       .bias = floats(launch.inputs[2]) + panel.filter,
                       .scales = integers_ ? integers_->scales(panel) : nullptr,
                       .columns = panel.columns,
                       .image_width = g.x.output};
    tiles_.for_each_strip(tiles, [&](const Strip& strip) {
      const Sink sink = epilogue.sink(launch, strip.pixel, panel.channel);
      tile.height = strip.y.size();
      for (int64_t x = 0; x < strip.x.size(); x += kTileOutputs, tile.sums += panel.width) {
        tile.sink = sink.from(x, 0);
        tile.width = std::min<int64_t>(kTileOutputs, strip.x.size() - x);
        scheme_.transform_output(tile);
      }
      if (finished == 0) return;
      tiles_.for_each_row(strip, panel.channel + panel.columns - finished, finished,
                          [&](const Epilogue::Region& region) { epilogue.finish(launch, region, scratch); });
    });
  }

  const GemmKernels& gemm_;
  const WinogradKernels& scheme_;
  Geometry geometry_;
  std::vector<Panel> panels_;
  bool keeps_;
  Memory filters_;  // Or these:
  std::optional<IntegerFilters> integers_;
  decltype(PairKernels::to_integers) to_integers_ = nullptr;
  std::vector<float> zeros_;         // A pixel of the padding.
  std::vector<Epilogue> epilogues_;  // For each output.
  WinogradTiles tiles_;
  int64_t block_tiles_, chunk_panels_, chunks_;
  int64_t run_step_, input_step_, sums_step_, filter_step_;  // In floats.
  int64_t input_at_, sums_at_, filters_at_;                  // In the scratch.
  int64_t scale_pitch_ = 0, scales_at_ = 0, staged_at_ = 0;  // For integers. A tile is staged as floats.
  std::vector<int64_t> row_offsets_, depth_offsets_;
};

}  // namespace

bool suits_winograd(const Step& step, const Geometry& geometry) {
  const auto suits = [&](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.dilation == 1 && axis.stride <= 2 && axis.stride == geometry.x.stride;
  };
  const Conv& conv = *step.op.as<Conv>();
  return step.inputs[1].constant && conv.window.rank() == 2 && conv.groups == 1 && suits(geometry.x) &&
         suits(geometry.y) && geometry.channels >= kMinChannels;
}

bool keeps_transformed_filters(const Step& step) {
  return step.inputs[1].layout.count() <= kMaxKeptFilters * kWinogradTaps;
}

std::shared_ptr<const Kernel> make_winograd_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                                 int vectors, bool integers, WeightStore& weights) {
  return std::make_shared<const WinogradConv>(machine, step, geometry, vectors, integers, weights);
}

}  // namespace planish::cpu
