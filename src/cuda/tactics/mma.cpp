// Convolutions and matrix products on mma.sync.
#include <algorithm>

#include "cuda/tactics/problem.h"

namespace planish::cuda {
namespace {

struct Tiling {
  Tile tile;
  int warps_m, warps_n;
  int stages;

  int shared_bytes() const { return stages * (tile.rows + tile.columns) * kMmaRowBytes; }
  std::string name() const { return fmt::format("{}x{}_w{}", tile.rows, tile.columns, warps_m * warps_n); }
};

constexpr Tiling kTilings[] = {{{128, 128}, 2, 4, 3}, {{128, 64}, 2, 2, 2}, {{128, 64}, 4, 2, 4}, {{64, 64}, 2, 2, 3},
                               {{32, 64}, 2, 2, 5},   {{128, 32}, 4, 1, 2}, {{64, 32}, 4, 1, 4},  {{32, 32}, 2, 1, 6}};

using Make = std::function<Candidate(const Tiling&, Source, LaunchShape)>;

// `columns`, if not 0, is the only width that the kernel can take.
void add_tilings(const Request& request, const Product& product, int columns, const Make& make, Candidates& found) {
  const bool outclassed = !found.empty();
  const size_t first = found.size();
  std::vector<double> costs;
  for (Tiling tiling : kTilings) {
    // Without cp.async, a slice waits in registers.
    if (request.gpu.capability < 80) tiling.stages = 2;
    const Tile tile = tiling.tile;
    if (tiling.shared_bytes() > request.gpu.shared_bytes || (columns != 0 && tile.columns != columns)) continue;
    Source source("mma.cuh", "MmaProduct");
    source.constant("kTileM", tile.rows).constant("kTileN", tile.columns).constant("kStages", tiling.stages);
    source.constant("kWarpsM", tiling.warps_m).constant("kWarpsN", tiling.warps_n).type("Sum", product.sum);
    Candidate candidate = make(
        tiling, source, covering(product.ctas(tile), 1, 32 * tiling.warps_m * tiling.warps_n, tiling.shared_bytes()));
    const bool too_wide = columns == 0 && tile.columns >= 2 * std::max<int64_t>(product.columns, 32);
    if ((outclassed || too_wide) && !is_wanted(request, candidate.name)) continue;
    found.push_back(std::move(candidate));
    // Loading a row of a slice takes as long as about 64 of its products.
    const int64_t per_cta = tile.rows * tile.columns + 64 * (tile.rows + tile.columns);
    costs.push_back(static_cast<double>(ceil_div(product.ctas(tile), request.gpu.sms) * per_cta));
  }
  rank_by_cost(found, first, costs);
}

// How many groups to treat as one, with zeros between them, so that vectors are aligned and tiles not mostly empty.
// 0 if no number will do.
int64_t groups_to_merge(int64_t groups, int64_t channels, int64_t filters) {
  if (groups == 1) return 1;
  int64_t best = 0;
  for (int64_t merged = 1; merged <= std::min<int64_t>(groups, 32) && best * filters < 32; ++merged)
    if (groups % merged == 0 && merged * channels % 8 == 0 && merged * filters % 8 == 0) best = merged;
  return best;
}

// [filter][tap][channel of the merged group]
Memory pack_by_filter(const Step& step, WeightStore& store, const Product& product, int64_t taps, int64_t merged) {
  const int64_t filters = step.inputs[1].shape()[0];
  const int64_t channels = step.inputs[1].shape()[1];
  const auto pack = [&](WeightPacker& packer) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      const int64_t first = filter % product.columns / (product.columns / merged) * channels;
      for (int64_t tap = 0; tap < taps; ++tap)
        for (int64_t channel = 0; channel < channels; ++channel)
          packer.put(filter * product.depth + tap * (product.depth / taps) + first + channel, filter, channel, tap);
    }
  };
  return pack_factors(step, store, fmt::format("filter-major {} {}", product.batch, merged), filters * product.depth,
                      pack);
}

int64_t vector_elements(const Operand& operand) { return 16 / size_of(operand.dtype); }

// Whether the runs of 16 bytes along an axis are aligned vectors.
bool runs_along(const Operand& operand, int axis) {
  const Layout& layout = operand.layout;
  const int64_t run = vector_elements(operand);
  bool aligned = layout.strides[axis] == 1 && layout.offset % run == 0;
  for (int other = 0; other < layout.rank(); ++other)
    aligned = aligned && (other == axis || layout.shape[other] == 1 || layout.strides[other] % run == 0);
  return aligned;
}

}  // namespace

void add_conv_mma(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const std::optional<Geometry> geometry = geometry_of(step);
  if (!geometry || !has_packable_weights(step) || !has_tensor_cores(request, step.inputs[0].dtype) ||
      !runs_along(step.inputs[0], 1))
    return;
  const Shape& filter = step.inputs[1].shape();
  const int64_t groups = step.op.as<Conv>()->groups;
  const int64_t merged = groups_to_merge(groups, filter[1], filter[0] / groups);
  const EpilogueForm epilogue(request);
  const int width = epilogue.natural_width();
  if (merged == 0 || !epilogue.allows(width)) return;
  const Product product{groups / merged, geometry->pixels(), filter[0] / groups * merged,
                        round_up(filter[1] * merged, vector_elements(step.inputs[0])) * geometry->taps(),
                        conv_sum_type(step)};
  if (product.depth > kMaxIndex) return;

  const auto make = [&](const Tiling& tiling, Source source, LaunchShape shape) {
    epilogue.describe(source.constant("kConv", true).type("Input", step.inputs[0].dtype), width, width);
    const auto set_up = [=, &step](SingleLaunch<ConvParams>& kernel, WeightStore& store) {
      kernel.shape = shape;
      kernel.params = conv_params(step, *geometry, product, tiling.tile, epilogue);
      kernel.params.weights.address = kernel.hold(pack_by_filter(step, store, product, geometry->taps(), merged));
      kernel.params.bias = kernel.hold(pack_bias(step, store));
      kernel.bind = [epilogue](ConvParams& params, const Launch& launch, const CudaQueue&) {
        params.input.address = address_of(launch.inputs[0]);
        epilogue.bind(params.epilogue, launch);
      };
    };
    return single_launch<ConvParams>("mma_" + tiling.name() + epilogue.suffix(), source, kWeightsAndBias, set_up);
  };
  add_tilings(request, product, 0, make, found);
}

void add_matmul_mma(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const std::optional<Product> product = matmul_product(step);
  if (!product) return;
  const Operand& left = step.inputs[0];
  const Operand& right = step.inputs[1];
  const int last = left.layout.rank() - 1;
  const bool transposed = size_of(right.dtype) == 2 && runs_along(right, last);  // ldmatrix transposes only those.
  if (!has_tensor_cores(request, left.dtype) || right.dtype != left.dtype || !runs_along(left, last) ||
      !(transposed || runs_along(right, last - 1)))
    return;
  const auto make = [&](const Tiling& tiling, Source source, LaunchShape shape) {
    source.constant("kConv", false).constant("kTransposed", transposed);
    return matmul_tactic(step, (transposed ? "mma_by_rows_" : "mma_by_columns_") + tiling.name(), source,
                         product->extents(tiling.tile), shape);
  };
  add_tilings(request, *product, kMmaRowBytes / 2, make, found);
}

}  // namespace planish::cuda
