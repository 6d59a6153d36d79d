// Convolutions and matrix products without tensor cores.

#include "cuda/tactics/problem.h"

namespace planish::cuda {
namespace {

constexpr Tile kTiles[] = {{128, 64}, {64, 64}, {128, 32}, {32, 32}};
constexpr Tile kPlainTile = {64, 64};
constexpr Tile kDirect = {1, 1};

// For each step of depth, a CTA issues its products and about ten instructions for each element it loads.
double cost_of(const Product& product, Tile tile, const Gpu& gpu) {
  const int64_t per_cta = tile.rows * tile.columns + 10 * (tile.rows + tile.columns);
  return static_cast<double>(ceil_div(product.ctas(tile), gpu.sms) * per_cta);
}

LaunchShape launch_shape(const Product& product, Tile tile) {
  if (tile == kDirect) return covering(product.ctas(tile), kProductThreads, kProductThreads);
  return covering(product.ctas(tile), 1, kProductThreads,
                  2 * size_of(product.sum) * kProductDepth * (tile.rows + tile.columns + 2 * kProductPadding));
}

Source source_of(const Product& product, Tile tile, bool conv) {
  Source source("product.cuh", tile == kDirect ? "DirectProduct" : "TiledProduct");
  source.constant("kTileM", tile.rows).constant("kTileN", tile.columns);
  return source.constant("kConv", conv).type("Sum", product.sum);
}

// [group][tap][channel][filter]
Memory pack_by_depth(const Step& step, WeightStore& store, const Product& product) {
  const int64_t channels = step.inputs[1].shape()[1];
  return pack_weights(step, store, fmt::format("depth-major {}", product.batch), factor_type(step),
                      step.inputs[1].layout.count(), [&](WeightPacker& packer) {
                        int64_t position = 0;
                        for (int64_t group = 0; group < product.batch; ++group)
                          for (int64_t k = 0; k < product.depth; ++k)
                            for (int64_t n = 0; n < product.columns; ++n)
                              packer.put(position++, group * product.columns + n, k % channels, k / channels);
                      });
}

Candidate conv_tactic(const Request& request, const Geometry& geometry, const Product& product, Tile tile, bool plain) {
  const Step& step = request.step;
  const Operand& weights = step.inputs[1];
  const bool packed = weights.constant && weights.layout.count() > 0 && size_of(product.sum) == 4;
  const bool vectors =
      !plain && size_of(product.sum) == 4 && product.columns % 4 == 0 && EpilogueForm(request).allows(4);
  const EpilogueForm epilogue(request, !vectors);
  Source source = source_of(product, tile, true);
  source.type("Input", step.inputs[0].dtype).type("Weight", packed ? factor_type(step) : weights.dtype);
  source.type("Bias", step.inputs[2].dtype).constant("kPacked", packed);
  epilogue.describe(source, vectors ? 4 : 1, 1);
  const std::string name = fmt::format("conv_{}x{}_v{}{}", tile.rows, tile.columns, vectors ? 4 : 1, epilogue.suffix());
  return single_launch<ConvParams>(plain ? "conv" : name, source, packed ? 0b10 : 0,
                                   [=, &step](auto& kernel, WeightStore& store) {
                                     kernel.shape = launch_shape(product, tile);
                                     kernel.params = conv_params(step, geometry, product, tile, epilogue);
                                     if (packed)
                                       kernel.params.weights.address = kernel.hold(pack_by_depth(step, store, product));
                                     kernel.bind = [=](ConvParams& params, const Launch& launch, const CudaQueue&) {
                                       params.input.address = address_of(launch.inputs[0]);
                                       if (!packed) params.weights.address = address_of(launch.inputs[1]);
                                       params.bias = address_of(launch.inputs[2]);
                                       epilogue.bind(params.epilogue, launch);
                                     };
                                   });
}

void add_tiles(const Request& request, const Product& product, const std::function<Candidate(Tile)>& make,
               Candidates& found) {
  // Beside a specialised family these never win, and would only cost compilations.
  const bool outclassed = !found.empty();
  const size_t first = found.size();
  std::vector<double> costs;
  for (const Tile tile : kTiles) {
    Candidate candidate = make(tile);
    if (outclassed && !is_wanted(request, candidate.name)) continue;
    found.push_back(std::move(candidate));
    costs.push_back(cost_of(product, tile, request.gpu));
  }
  rank_by_cost(found, first, costs);
}

}  // namespace

void add_conv(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const auto* conv = step.op.as<Conv>();
  const std::optional<Geometry> geometry = geometry_of(step);
  if (!conv || !geometry) return;
  const Shape& filter = step.inputs[1].shape();
  const Product product{conv->groups, geometry->pixels(), filter[0] / conv->groups, filter[1] * geometry->taps(),
                        conv_sum_type(step)};
  if (product.ctas(kDirect) > kMaxIndex) return;
  const bool narrow_groups = conv->groups > 1 && product.columns < 8;
  if (!narrow_groups)
    add_tiles(
        request, product, [&](Tile tile) { return conv_tactic(request, *geometry, product, tile, false); }, found);
  found.push_back(conv_tactic(request, *geometry, product, narrow_groups ? kDirect : kPlainTile, true));
}

void add_matmul(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const std::optional<Product> product = matmul_product(step);
  if (!product) return;
  const auto make = [&](Tile tile, std::string name) {
    return matmul_tactic(step, std::move(name), source_of(*product, tile, false), product->extents(tile),
                         launch_shape(*product, tile));
  };
  add_tiles(
      request, *product, [&](Tile tile) { return make(tile, fmt::format("matmul_{}x{}", tile.rows, tile.columns)); },
      found);
  found.push_back(make(kPlainTile, "matmul"));
}

}  // namespace planish::cuda
