// Convolutions and matrix products without tensor cores.
#include <algorithm>

#include "cuda/tactics/convolution.h"
#include "ir/ops/matmul.h"

namespace planish::cuda {
namespace {

struct Tile {
  int rows, columns;

  bool direct() const { return rows == 1; }
};

constexpr Tile kTiles[] = {{128, 64}, {64, 64}, {128, 32}, {32, 32}};
constexpr Tile kPlainTile = {64, 64};
constexpr Tile kDirect = {1, 1};

struct Product {
  int64_t batch, rows, columns, depth;
  DType sum;

  int64_t ctas(Tile tile) const { return batch * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns); }

  // For each step of depth, a CTA issues its products and about ten instructions for each element it loads.
  double cost(Tile tile, const Gpu& gpu) const {
    const int64_t per_cta = tile.rows * tile.columns + 10 * (tile.rows + tile.columns);
    return static_cast<double>(ceil_div(ctas(tile), gpu.sms) * per_cta);
  }

  ProductExtents extents(Tile tile) const {
    return {static_cast<u32>(rows),
            static_cast<u32>(columns),
            static_cast<u32>(depth),
            static_cast<u32>(batch * rows * columns),
            Divisor::of(ceil_div(columns, tile.columns)),
            Divisor::of(ceil_div(rows, tile.rows))};
  }

  LaunchShape launch_shape(Tile tile) const {
    if (tile.direct()) return covering(ctas(tile), kProductThreads, kProductThreads);
    return covering(ctas(tile), 1, kProductThreads,
                    2 * size_of(sum) * kProductDepth * (tile.rows + tile.columns + 2 * kProductPadding));
  }

  Source source(Tile tile, bool conv) const {
    Source source("product.cuh", tile.direct() ? "DirectProduct" : "TiledProduct");
    source.constant("kTileM", tile.rows).constant("kTileN", tile.columns);
    return source.constant("kConv", conv).type("Sum", sum);
  }
};

Memory pack_by_depth(const Step& step, WeightStore& store, const Product& product) {
  const int64_t channels = step.inputs[1].shape()[1];
  return pack_weights(step, store, fmt::format("depth-major {}", product.batch), step.inputs[0].dtype,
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
  const bool packed = weights.constant && weights.layout.count() > 0 && product.sum == DType::kFloat32;
  const bool vectors =
      !plain && product.sum == DType::kFloat32 && product.columns % 4 == 0 && EpilogueForm(request).allows(4);
  const EpilogueForm epilogue(request, !vectors);
  Source source = product.source(tile, true);
  source.type("Input", step.inputs[0].dtype).type("Weight", packed ? step.inputs[0].dtype : weights.dtype);
  source.type("Bias", step.inputs[2].dtype).constant("kPacked", packed);
  epilogue.describe(source, vectors ? 4 : 1, 1);
  const std::string name = fmt::format("conv_{}x{}_v{}{}", tile.rows, tile.columns, vectors ? 4 : 1, epilogue.suffix());
  return single_launch<ConvParams>(plain ? "conv" : name, source, packed ? 0b10 : 0,
                                   [=, &step](auto& kernel, WeightStore& store) {
                                     kernel.shape = product.launch_shape(tile);
                                     kernel.params = {.extents = product.extents(tile),
                                                      .geometry = geometry,
                                                      .group_channels = Divisor::of(step.inputs[1].shape()[1]),
                                                      .taps_x = Divisor::of(geometry.x.taps),
                                                      .taps_y = Divisor::of(geometry.y.taps),
                                                      .input = image_of(step.inputs[0].layout),
                                                      .weights = image_of(step.inputs[1].layout),
                                                      .bias_stride = step.inputs[2].layout.strides[0],
                                                      .epilogue = epilogue.params()};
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

// The output, both factors and the operands, with their leading axes simplified. Only the strides of the last two hold.
Loop matmul_loop(const Step& step) {
  Loop matrices = {step.outputs[0].layout};
  for (size_t i = 0; i < step.inputs.size(); ++i)
    if (i != 2) matrices.push_back(step.inputs[i].layout);
  const auto leading = [](const Shape& values) { return Shape(values.begin(), values.end() - 2); };
  Loop loop;
  for (const Layout& layout : matrices)
    loop.push_back(Layout{leading(layout.shape), leading(layout.strides)}.broadcast_to(leading(matrices[0].shape)));
  loop = simplified(loop);
  for (size_t i = 0; i < loop.size(); ++i) {
    loop[i].shape.insert(loop[i].shape.end(), 2, 1);
    loop[i].strides.insert(loop[i].strides.end(), matrices[i].strides.end() - 2, matrices[i].strides.end());
  }
  return loop;
}

Candidate matmul_tactic(const Step& step, const Loop& loop, const Product& product, Tile tile, bool plain) {
  const Expr expr = step.op.as<MatMul>()->epilogue.value_or(Expr::identity(step.outputs[0].logical));
  const std::span<const Operand> operands = std::span(step.inputs).subspan(MatMul::kOperands);
  Source source = product.source(tile, false);
  source.type("Left", step.inputs[0].dtype).type("Right", step.inputs[1].dtype).type("Bias", step.inputs[2].dtype);
  source.type("Output", step.outputs[0].dtype).type("Operands", slots(operands, 3)).constant("kWidth", 1);
  source.expression(expr, 1 + operands.size(), may_approximate(expr, step));
  const std::string name = plain ? "matmul" : fmt::format("matmul_{}x{}", tile.rows, tile.columns);
  return single_launch<MatMulParams>(name, source, 0, [=, &step](auto& kernel, WeightStore&) {
    kernel.shape = product.launch_shape(tile);
    kernel.params = {product.extents(tile), 0, step.inputs[2].layout.strides[0], loop_params(loop)};
    kernel.bind = [](MatMulParams& params, const Launch& launch, const CudaQueue&) {
      params.loop.operands[0].address = address_of(launch.outputs[0]);
      for (size_t i = 0; i < launch.inputs.size(); ++i)
        (i == 2 ? params.bias : params.loop.operands[i < 2 ? i + 1 : i].address) = address_of(launch.inputs[i]);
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
    if (outclassed && candidate.name != request.query.wanted) continue;
    found.push_back(std::move(candidate));
    costs.push_back(product.cost(tile, request.gpu));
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
                        sum_type(step.inputs[0].dtype)};
  if (product.ctas(kDirect) > kMaxIndex) return;
  const bool narrow_groups = conv->groups > 1 && product.columns < 8;
  if (!narrow_groups)
    add_tiles(
        request, product, [&](Tile tile) { return conv_tactic(request, *geometry, product, tile, false); }, found);
  found.push_back(conv_tactic(request, *geometry, product, narrow_groups ? kDirect : kPlainTile, true));
}

void add_matmul(const Request& request, Candidates& found) {
  const Step& step = request.step;
  if (!step.op.as<MatMul>() || step.inputs.size() > kLoopOperands) return;
  const Loop loop = matmul_loop(step);
  if (loop[0].rank() > kLoopAxes) return;
  const Shape& shape = step.outputs[0].shape();
  const DType dtype = step.inputs[0].dtype;
  const Product product{loop[0].count(), shape[shape.size() - 2], shape.back(), step.inputs[0].shape().back(),
                        is_float(dtype) ? sum_type(dtype) : DType::kUint64};
  add_tiles(
      request, product, [&](Tile tile) { return matmul_tactic(step, loop, product, tile, false); }, found);
  found.push_back(matmul_tactic(step, loop, product, kPlainTile, true));
}

}  // namespace planish::cuda
