#include "cuda/tactics/problem.h"

#include "ir/ops/matmul.h"

namespace planish::cuda {
namespace {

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

}  // namespace

ProductExtents Product::extents(Tile tile) const {
  return {static_cast<u32>(rows),
          static_cast<u32>(columns),
          static_cast<u32>(depth),
          static_cast<u32>(batch * rows * columns),
          Divisor::of(ceil_div(columns, tile.columns)),
          Divisor::of(ceil_div(rows, tile.rows))};
}

ConvParams conv_params(const Step& step, const Geometry& geometry, const Product& product, Tile tile,
                       const EpilogueForm& epilogue) {
  return {.extents = product.extents(tile),
          .geometry = geometry,
          .group_channels = Divisor::of(product.depth / geometry.taps()),
          .taps_x = Divisor::of(geometry.x.taps),
          .taps_y = Divisor::of(geometry.y.taps),
          .input = image_of(step.inputs[0].layout),
          .weights = image_of(step.inputs[1].layout),
          .bias_stride = step.inputs[2].layout.strides[0],
          .epilogue = epilogue.params()};
}

std::optional<Product> matmul_product(const Step& step) {
  if (!step.op.as<MatMul>() || step.inputs.size() > kLoopOperands) return std::nullopt;
  const Layout batch = matmul_loop(step)[0];
  if (batch.rank() > kLoopAxes) return std::nullopt;
  const Shape& shape = step.outputs[0].shape();
  const DType dtype = step.inputs[0].dtype;
  return Product{batch.count(), shape[shape.size() - 2], shape.back(), step.inputs[0].shape().back(),
                 is_float(dtype) ? sum_type(dtype) : DType::kUint64};
}

Candidate matmul_tactic(const Step& step, std::string name, Source source, ProductExtents extents, LaunchShape shape) {
  const Expr expr = step.op.as<MatMul>()->epilogue.value_or(Expr::identity(step.outputs[0].logical));
  const std::span<const Operand> operands = std::span(step.inputs).subspan(MatMul::kOperands);
  source.type("Left", step.inputs[0].dtype).type("Right", step.inputs[1].dtype).type("Bias", step.inputs[2].dtype);
  source.type("Output", step.outputs[0].dtype).type("Operands", slots(operands, 3)).constant("kWidth", 1);
  source.expression(expr, 1 + operands.size(), may_approximate(expr, step));
  return single_launch<MatMulParams>(std::move(name), source, 0, [=, &step](auto& kernel, WeightStore&) {
    kernel.shape = shape;
    kernel.params = {extents, 0, step.inputs[2].layout.strides[0], loop_params(matmul_loop(step))};
    kernel.bind = [](MatMulParams& params, const Launch& launch, const CudaQueue&) {
      params.loop.operands[0].address = address_of(launch.outputs[0]);
      for (size_t i = 0; i < launch.inputs.size(); ++i)
        (i == 2 ? params.bias : params.loop.operands[i < 2 ? i + 1 : i].address) = address_of(launch.inputs[i]);
    };
  });
}

}  // namespace planish::cuda
