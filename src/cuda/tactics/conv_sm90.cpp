// The Hopper convolution: its source, packed weights, tensor maps and launch settings.
#include <algorithm>

#include "cuda/tactics/convolution.h"
#include "cuda/tactics/sm90_tilings.h"

namespace planish::cuda {
namespace {

// The kernel's image of them in shared memory, swizzle included, so that plain bulk copies load them:
// [tile of filters][chunk][tap][column][tile_k].
Memory pack_swizzled(const Step& step, WeightStore& store, const Sm90Layer& layer, const Sm90Tiling& t, int width) {
  const int64_t step_elements = int64_t{t.tile_n} * t.tile_k;
  const auto pack = [&](WeightPacker& packer) {
    for (int filter = 0; filter < layer.filter_tiles(t) * t.tile_n; ++filter) {
      const int column = filter % t.tile_n;
      const int source = filter - column + channel_of_column(column, width);
      for (int channel = 0; channel < layer.geometry.channels; ++channel) {
        const int64_t first_step =
            int64_t{filter / t.tile_n} * t.splits * t.steps() + int64_t{channel / t.tile_k} * t.taps();
        const int64_t within =
            swizzle(column * t.row_bytes() + channel % t.tile_k * t.element_bytes, t.row_bytes()) / t.element_bytes;
        for (int tap = 0; tap < t.taps(); ++tap)
          packer.put((first_step + tap) * step_elements + within, source, channel, tap);
      }
    }
  };
  return pack_factors(step, store, fmt::format("sm90 n{} k{} v{} {}", t.tile_n, t.tile_k, width, t.chunks * t.splits),
                      step_elements * t.steps() * t.splits * layer.filter_tiles(t), pack);
}

// The input as TMA sees it, innermost first: {c, x, y, n}, or {c, pixel} for a matrix.
void encode_input_map(TensorMap& map, const std::byte* address, const Geometry& g, uint64_t pitch,
                      const Sm90Tiling& t) {
  constexpr int kUint8 = 0;
  constexpr int kUint16 = 1;  // Zero bits fill either kind of float.
  constexpr int kTf32 = 11;   // TMA rounds floats to it, where the tensor cores would cut them.
  const int type = t.element_bytes == 1 ? kUint8 : t.element_bytes == 2 ? kUint16 : kTf32;
  const uint64_t pixel = pitch * t.element_bytes;
  const int64_t used = int64_t{g.channels} * t.element_bytes;
  const bool matrix = t.mode == InputMode::kMatrix;
  const auto size = [](int64_t value) { return static_cast<uint64_t>(value); };
  const auto count = [](int value) { return static_cast<unsigned>(value); };
  const uint64_t sizes[] = {size(g.channels), size(matrix ? g.pixels() : g.x.in), size(g.y.in), size(g.batch)};
  const uint64_t strides[] = {pixel, pixel * g.x.in, pixel * g.x.in * g.y.in};
  // Both count 32, 64 or 128 bytes, and 64, 128 or 256, from 1. Promoting past a slice would fetch its neighbour.
  const int swizzling = t.row_bytes() == 128 ? 3 : t.row_bytes() / 32;
  const int promotion = used >= 256 || used == pixel ? 3 : used >= 128 ? 2 : 1;
  const unsigned pixels = t.tile_blocks() * kBlockPixels;
  if (t.mode == InputMode::kIm2col) {
    // The corners bound the positions of the first tap, relative to the image's corners.
    const int lower[] = {-g.x.pad, -g.y.pad};
    const int upper[] = {upper_corner(g.x), upper_corner(g.y)};
    const unsigned steps[] = {1, count(t.stride_x), count(t.stride_y), 1};
    driver().encode_im2col_map(&map, type, 4, address, sizes, strides, lower, upper, t.tile_k, pixels, steps, 0,
                               swizzling, promotion, 0);
  } else {
    // A strided box counts the pixels that it spans, not those that it loads.
    const unsigned box[] = {count(t.tile_k), matrix ? pixels : (t.plane_w() - 1) * t.stride_x + 1, count(t.plane_h()),
                            1};
    const unsigned steps[] = {1, count(t.stride_x), 1, 1};
    driver().encode_tiled_map(&map, type, matrix ? 2 : 4, address, sizes, strides, box, steps, 0, swizzling, promotion,
                              0);
  }
}

Source source_of(const Step& step, const Sm90Tiling& t, const EpilogueForm& epilogue, int width) {
  constexpr std::string_view kModes[] = {"kMatrix", "kIm2col", "kHalo"};
  Source source("conv_sm90.cuh", "Sm90Conv");
  source.constant(
      "kTiling",
      fmt::format("Sm90Tiling{{.chunks = {}, .taps_x = {}, .taps_y = {}, .stride_x = {}, .stride_y = {}, "
                  ".dilation_x = {}, .dilation_y = {}, .element_bytes = {}, .operand_bytes = {}, "
                  ".rows = {}, .mode = "
                  "InputMode::{}, .tile_n = {}, "
                  ".tile_k = {}, .blocks = {}, .groups = {}, .teams = {}, .splits = {},  .input_stages = {}, "
                  ".weight_stages = {}, "
                  ".ctas_per_sm = {}, .persistent = {}}}",
                  t.chunks, t.taps_x, t.taps_y, t.stride_x, t.stride_y, t.dilation_x, t.dilation_y, t.element_bytes,
                  t.operand_bytes, t.rows, kModes[static_cast<int>(t.mode)], t.tile_n, t.tile_k, t.blocks, t.groups,
                  t.teams, t.splits, t.input_stages, t.weight_stages, t.ctas_per_sm, t.persistent));
  epilogue.describe(source.cluster(t.splits).type("Input", step.inputs[0].dtype), width, t.tile_n);
  return source;
}

Candidate sm90_tactic(const Step& step, const Sm90Layer& layer, const Sm90Tiling& tiling,
                      const EpilogueForm& epilogue) {
  const int widest = epilogue.writes_runs_of_bytes() && tiling.tile_n % 64 == 0 ? 16 : epilogue.natural_width();
  const int width = tiling.splits > 1 || tiling.tile_n % 32 != 0 ? 4 : widest;
  const auto set_up = [=, &step](SingleLaunch<Sm90Params>& kernel, WeightStore& store) {
    const Geometry& g = layer.geometry;
    kernel.shape = {{static_cast<unsigned>(layer.filter_tiles(tiling)), static_cast<unsigned>(layer.ctas(tiling)),
                     static_cast<unsigned>(tiling.splits)},
                    static_cast<unsigned>(tiling.threads()),
                    static_cast<unsigned>(tiling.shared_bytes())};
    kernel.params = {.weights = kernel.hold(pack_swizzled(step, store, layer, tiling, width)),
                     .bias = kernel.hold(pack_bias(step, store)),
                     .pad_x = g.x.pad,
                     .pad_y = g.y.pad,

                     .batch = g.batch,
                     .out_h = g.y.out,
                     .out_w = g.x.out,
                     .pixels = static_cast<u32>(g.pixels()),
                     .tiles = static_cast<u32>(layer.tiles(tiling)),
                     .columns = Divisor::of(layer.columns(tiling)),
                     .rows = Divisor::of(layer.rows(tiling)),
                     .epilogue = epilogue.params()};
    const int64_t pitch = step.inputs[0].layout.pixel_pitch().value_or(0);
    kernel.bind = [g, pitch, tiling, epilogue](Sm90Params& params, const Launch& launch, const CudaQueue& queue) {
      const ContextScope scope = queue.device().enter();
      encode_input_map(params.input_map, launch.inputs[0], g, pitch, tiling);

      epilogue.bind(params.epilogue, launch);
    };
  };
  Candidate candidate = single_launch<Sm90Params>(name_of(tiling) + epilogue.suffix(),
                                                  source_of(step, tiling, epilogue, width), kWeightsAndBias, set_up);
  candidate.spread_from = tiling.shared_bytes();
  return candidate;
}

}  // namespace

void add_conv_sm90(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const std::optional<Geometry> geometry = geometry_of(step);
  if (!request.gpu.has_wgmma() || !geometry || !has_packable_weights(step) || step.op.as<Conv>()->groups != 1 ||
      !has_tensor_cores(request, step.inputs[0].dtype) || geometry->channels <= kStemChannels)
    return;
  constexpr int64_t kDeepest = 1 << 20;  // A tiling counts its bytes in an int.
  const EpilogueForm epilogue(request);
  if (!epilogue.allows(epilogue.natural_width()) || int64_t{geometry->channels} * geometry->taps() > kDeepest) return;
  const Sm90Layer layer{*geometry,
                        static_cast<int>(step.inputs[1].shape()[0]),
                        static_cast<int>(size_of(step.inputs[0].dtype)),
                        epilogue.prefetched_bytes(),
                        epilogue.writes_along_rows(),
                        request.gpu.sms};
  const std::optional<Sm90Tiling> wanted = tiling_named(request.query.wanted, layer);
  std::vector<Sm90Tiling> tilings;
  if (!wanted || !request.query.only_wanted) tilings = promising_tilings(layer);
  if (wanted && std::count(tilings.begin(), tilings.end(), *wanted) == 0) tilings.push_back(*wanted);

  for (const Sm90Tiling& tiling : tilings) found.push_back(sm90_tactic(step, layer, tiling, epilogue));
}

}  // namespace planish::cuda
