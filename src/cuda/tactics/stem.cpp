#include <algorithm>

#include "cuda/tactics/convolution.h"

namespace planish::cuda {
namespace {

struct Tile {
  int columns, rows, warps, ctas_per_sm;
};

constexpr Tile kTiles[] = {{32, 8, 4, 4}, {32, 8, 4, 3}, {16, 16, 4, 3}, {32, 16, 8, 2}, {32, 8, 8, 2},
                           {32, 8, 8, 1}, {32, 4, 4, 4}, {32, 4, 4, 2},  {16, 8, 4, 4},  {16, 8, 4, 2}};
constexpr int kMostTaps = 128;  // The loop over them is unrolled.

// B fragments as a warp loads them: [pass][step][pair of 8 columns][lane][column of the pair][register][element].
Memory pack_stem(const Step& step, WeightStore& store, const StemTiling& tiling, int64_t passes) {
  const int64_t count = passes * tiling.steps() * tiling.width * 32 * tiling.run;
  const auto pack = [&](WeightPacker& packer) {
    for (int i = 0; i < count; ++i) {
      const int pairs = tiling.width / 4;
      const int word = i / tiling.run;
      const int lane = word / 4 % 32;
      const int column = word / 128 % pairs * 16 + word / 2 % 2 * 8 + lane / 4;
      const int filter =
          word / 128 / pairs / tiling.steps() * 4 * tiling.width + channel_of_column(column, tiling.width);
      const int k = (word / 128 / pairs % tiling.steps() * 8 + word % 2 * 4 + lane % 4) * tiling.run + i % tiling.run;
      const int x = k / 4 % tiling.padded_taps_x();
      if (x < tiling.taps_x) packer.put(i, filter, k % 4, k / 4 / tiling.padded_taps_x() * tiling.taps_x + x);
    }
  };
  return pack_factors(step, store, fmt::format("stem {} {}", tiling.width, passes), count, pack);
}

int64_t tiles_of(const Geometry& geometry, const StemTiling& tiling) {
  return geometry.batch * ceil_div(geometry.y.out, tiling.rows) * ceil_div(geometry.x.out, tiling.columns);
}

Candidate stem_tactic(const Request& request, const Geometry& geometry, const EpilogueForm& epilogue,
                      const StemTiling& t) {
  const Step& step = request.step;
  // Then a thread's pixels of a row are at constant offsets.
  const bool adjacent =
      step.inputs[0].layout.strides.back() == 1 && request.query.wanted.find("_strided") == std::string_view::npos;
  const int64_t most_ctas = int64_t{request.gpu.sms} * t.ctas_per_sm;
  Source source("stem.cuh", "Stem");
  source.constant(
      "kTiling",
      fmt::format("StemTiling{{/*channels*/ {}, /*taps*/ {}, {}, /*strides*/ {}, {}, /*run*/ {}, /*width*/ {}, "
                  "/*passes*/ {}, /*columns*/ {}, /*rows*/ {}, /*warps*/ {}, /*ctas_per_sm*/ {}}}",
                  t.channels, t.taps_x, t.taps_y, t.stride_x, t.stride_y, t.run, t.width, t.passes, t.columns, t.rows,
                  t.warps, t.ctas_per_sm));
  source.type("Input", step.inputs[0].dtype)
      .type("Factor", activation_type(step.precision))
      .constant("kAdjacent", adjacent);
  const int filters_per_cta = 4 * t.width * t.passes;
  epilogue.describe(source, t.width, filters_per_cta);
  const std::string name = fmt::format("stem_{}x{}_w{}_c{}{}{}", t.rows, t.columns, t.warps, t.ctas_per_sm,
                                       adjacent ? "" : "_strided", epilogue.suffix());
  return single_launch<StemParams>(name, source, kWeightsAndBias, [=, &step](auto& kernel, WeightStore& store) {
    const int64_t filter_tiles = ceil_div(step.inputs[1].shape()[0], filters_per_cta);
    const int64_t tiles = tiles_of(geometry, t);
    kernel.shape = covering(std::min(tiles, ceil_div(most_ctas, filter_tiles)), 1, 32 * t.warps, t.shared_bytes());
    kernel.shape.grid.y = filter_tiles;
    kernel.params = {static_cast<u32>(tiles),
                     Divisor::of(ceil_div(geometry.x.out, t.columns)),
                     Divisor::of(ceil_div(geometry.y.out, t.rows)),
                     geometry,
                     image_of(step.inputs[0].layout),
                     kernel.hold(pack_stem(step, store, t, filter_tiles * t.passes)),
                     kernel.hold(pack_bias(step, store)),
                     epilogue.params()};
    kernel.bind = [epilogue](StemParams& params, const Launch& launch, const CudaQueue&) {
      params.input.address = address_of(launch.inputs[0]);
      epilogue.bind(params.epilogue, launch);
    };
  });
}

bool image_offsets_fit_int(const Layout& layout) {
  int64_t span = 0;
  for (int axis = 1; axis < layout.rank(); ++axis) span += (layout.shape[axis] - 1) * std::abs(layout.strides[axis]);
  return span <= kMaxIndex;
}

}  // namespace

void add_stem(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const std::optional<Geometry> geometry = geometry_of(step);
  const DType factor = activation_type(step.precision);
  if (!geometry || !has_packable_weights(step) || is_byte(step.inputs[0].dtype) || step.op.as<Conv>()->groups != 1 ||
      !has_tensor_cores(request, factor))
    return;
  const WindowAxis& x = geometry->x;
  const WindowAxis& y = geometry->y;
  const int64_t filters = step.inputs[1].shape()[0];
  const EpilogueForm epilogue(request);
  const int width = filters <= 16 ? 4 : 8;
  if (geometry->channels > kStemChannels || step.inputs[0].layout.rank() > 4 || x.dilation != 1 || y.dilation != 1 ||
      std::max({geometry->taps(), x.stride, y.stride}) > kMostTaps || filters > 1 << 16 || !epilogue.allows(width) ||
      !image_offsets_fit_int(step.inputs[0].layout))
    return;

  const int passes = static_cast<int>(std::min<int64_t>(ceil_div(filters, int64_t{4} * width), 2));
  const size_t first = found.size();
  std::vector<double> costs;
  for (const Tile tile : kTiles) {
    const StemTiling tiling{geometry->channels,
                            x.taps,
                            y.taps,
                            x.stride,
                            y.stride,
                            static_cast<int>(4 / size_of(factor)),
                            width,
                            passes,
                            tile.columns,
                            tile.rows,
                            tile.warps,
                            tile.ctas_per_sm};
    const int registers = 80 + tiling.channels * tiling.best_pieces() * tiling.rounds(tiling.best_pieces());
    if (tiling.shared_bytes() > request.gpu.shared_bytes ||
        registers > std::min(255, 2048 / (tile.warps * tile.ctas_per_sm)))
      continue;
    found.push_back(stem_tactic(request, *geometry, epilogue, tiling));
    // The bytes that the busiest SM moves.
    const int64_t per_tile = tiling.shared_bytes() + int64_t{tile.rows} * tile.columns * passes * width * 8;
    costs.push_back(static_cast<double>(ceil_div(tiles_of(*geometry, tiling), request.gpu.sms) * per_tile));
  }
  rank_by_cost(found, first, costs);
}

}  // namespace planish::cuda
