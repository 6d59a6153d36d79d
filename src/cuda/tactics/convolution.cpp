#include "cuda/tactics/convolution.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/ops/pool.h"

namespace planish::cuda {
namespace {

static_assert(kMaxEpilogueOperands + 1 >= kMaxExprInputs);

// The pitch of an operand whose runs of 8 channels are aligned vectors; 0 if all pixels share them.
std::optional<int64_t> vector_pitch(const Operand& operand) {
  const Layout& layout = operand.layout;
  if (!has_vectors(operand.dtype) || layout.shape[1] % 8 != 0 || layout.strides[1] != 1) return std::nullopt;
  bool shared = true;
  for (int axis = 0; axis < layout.rank(); ++axis)
    shared = shared && (axis == 1 || layout.shape[axis] == 1 || layout.strides[axis] == 0);
  const std::optional<int64_t> pitch = shared ? 0 : layout.pixel_pitch();
  const int64_t alignment = kBufferAlignment / size_of(operand.dtype);
  if (!pitch || *pitch % alignment != 0 || layout.offset % alignment != 0 || *pitch > kMaxIndex / 4)
    return std::nullopt;
  return pitch;
}

// Without a last ReLU, if every output saturates at zero anyway.
Expr without_needless_relu(const Expr& expr, std::span<const Quantizer> quantizers) {
  const Instruction& last = expr.code.back();
  const auto saturates = [](const Quantizer& quantizer) { return quantizer.zero == quantizer.lowest(); };
  if (last.fn != Fn::kMax || quantizers.empty() || !std::ranges::all_of(quantizers, saturates)) return expr;
  const Instruction& bound = expr.code[last.operands[1]];
  if (bound.fn != Fn::kConstant || bound.real != 0) return expr;
  Expr shorter = expr;
  shorter.code.resize(last.operands[0] + 1);
  return shorter;
}

// An odd shift would send ties to odd steps, so then the bytes are counted down from the highest.
Rounding rounding_of(const Quantizer& quantizer) {
  const int zero = quantizer.zero - quantizer.lowest();
  const int mirror = zero % 2 == 0 ? 0 : 255;
  return {static_cast<float>((mirror == 0 ? 1 : -1) / (256.0 * quantizer.scale)),
          static_cast<float>(zero ^ mirror) / 256, static_cast<u32>(mirror ^ -quantizer.lowest()) * 0x01010101U};
}

// [N,M,...] of a Conv or a Pool.
Shape result_shape(const Step& step) {
  const auto* conv = step.op.as<Conv>();
  return conv ? conv->window.output_shape(step.inputs[0].shape(), step.inputs[1].shape()[0]) : step.outputs[0].shape();
}

// Of [N,...,rows,columns], with z from row to row.
Image image_of_rows(const Layout& layout) {
  const auto stride = [&](int axis) { return layout.shape[axis] > 1 ? layout.strides[axis] : 0; };
  const int columns = layout.rank() - 1;
  return {0, stride(columns - 2), columns > 3 ? stride(1) : 0, stride(columns - 1), stride(0), stride(columns)};
}

bool is_steady(const Image& image) { return image.x == 0 && image.y == 0 && image.n == 0; }

}  // namespace

std::optional<Geometry> geometry_of(const Step& step) {
  const auto* conv = step.op.as<Conv>();
  const auto* pool = step.op.as<Pool>();
  if (!conv && !pool) return std::nullopt;
  if (conv && conv->zero != 0) return std::nullopt;
  const Window& window = conv ? conv->window : pool->window;
  if (window.rank() > 3 || window.taps() > kMaxIndex || step.outputs.size() > kMaxParts ||
      step.inputs.size() > Conv::kOperands + kMaxEpilogueOperands)
    return std::nullopt;
  const Shape& from = step.inputs[0].shape();
  const Shape to = result_shape(step);
  const auto axis_of = [&](int from_last) -> WindowAxis {
    const int axis = window.rank() - 1 - from_last;
    if (axis < 0) return {1, 1, 1, 1, 1, 0, 0};
    const auto at = [&](const Shape& values, int lead = 0) { return static_cast<int>(values[axis + lead]); };
    return {at(from, 2),          at(to, 2),
            at(window.kernel),    at(window.strides),
            at(window.dilations), at(window.pads_before),
            at(window.pads_after)};
  };
  return Geometry{static_cast<int>(from[0]), static_cast<int>(from[1]), axis_of(0), axis_of(1), axis_of(2)};
}

Image image_of(const Layout& layout) {
  const auto spatial = [&](int from_last) {
    const int axis = layout.rank() - 1 - from_last;
    return axis >= 2 ? layout.strides[axis] : 0;
  };
  return {0, spatial(0), spatial(1), spatial(2), layout.strides[0], layout.strides[1]};
}

DType factor_type(const Step& step) { return is_byte(step.inputs[0].dtype) ? DType::kInt8 : step.inputs[0].dtype; }

bool has_packable_weights(const Step& step) {
  return step.op.as<Conv>() && step.inputs[1].constant && step.inputs[2].constant &&
         has_vectors(step.inputs[0].dtype) && step.inputs[0].layout.count() > 0;
}

WeightPacker::WeightPacker(const Operand& weights, const Tensor& elements, int64_t count)
    : filters_(weights.shape()[0]),
      channels_(weights.shape()[1]),
      taps_(weights.layout.count() / (filters_ * channels_)),
      source_(elements.cast(DType::kFloat32)),
      packed_(Tensor::zeros({DType::kFloat32, {count}})),
      from_(source_.as<float>().data() + weights.layout.offset),
      to_(packed_.as<float>().data()) {
  PLANISH_ASSERT(weights.layout.is_dense());
}

Memory pack_weights(const Step& step, WeightStore& store, std::string_view packing, DType dtype, int64_t count,
                    const std::function<void(WeightPacker&)>& pack) {
  const Operand& weights = step.inputs[1];
  PLANISH_ASSERT(weights.constant);
  const std::string key = fmt::format("{} {} {}", packing, name_of(dtype), to_string(weights.layout));
  return store.get(*weights.constant, key, [&](const Tensor& elements) {
    WeightPacker packer(weights, elements, count);
    pack(packer);
    return packer.packed().cast(dtype);
  });
}

Memory pack_factors(const Step& step, WeightStore& store, std::string_view packing, int64_t count,
                    const std::function<void(WeightPacker&)>& pack) {
  const DType dtype = is_byte(step.inputs[0].dtype) ? DType::kInt8 : activation_type(step.precision);
  return pack_weights(step, store, packing, dtype, count, [&](WeightPacker& packer) {
    pack(packer);
    if (dtype != DType::kFloat32) return;
    for (float& weight : packer.packed().as<float>())
      if (std::isfinite(weight)) weight = std::bit_cast<float>((std::bit_cast<uint32_t>(weight) + 0x1000) & ~0x1fffU);
  });
}

Memory pack_bias(const Step& step, WeightStore& store) {
  constexpr int64_t kWidestTile = 256;
  const Operand& bias = step.inputs[2];
  PLANISH_ASSERT(bias.constant);
  return store.get(*bias.constant, "padded bias " + to_string(bias.layout), [&](const Tensor& elements) {
    const int64_t filters = bias.shape().back();
    const int64_t rows = bias.layout.count() / filters;
    const Tensor dense({DType::kFloat32, bias.shape()});
    copy_strided(elements.cast(DType::kFloat32).data(), bias.layout, dense.data(), Layout::dense(bias.shape()),
                 sizeof(float));
    Tensor padded = Tensor::zeros({DType::kFloat32, {rows * (filters + kWidestTile + 4)}});
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t i = 0; i < filters; ++i)
        padded.as<float>()[(i / 4 * rows + row) * 4 + i % 4] = dense.as<float>()[row * filters + i];
    return padded;
  });
}

EpilogueForm::EpilogueForm(const Request& request, bool plain) : step_(&request.step), shape_(result_shape(*step_)) {
  for (size_t i = 0; !plain && i < operands().size(); ++i) {
    if (writes_along_rows() && is_steady(image_of_rows(operands()[i].layout))) steady_ |= 1U << i;
    if (!writes_rows() && vector_pitch(operands()[i])) vectors_ |= 1U << i;
  }
  steady_ = kSteadyOperands.offered(steady_, request.query);
  vectors_ = kVectorOperands.offered(vectors_, request.query);
}

bool EpilogueForm::writes_rows() const {
  const auto* conv = step_->op.as<Conv>();
  return conv && conv->row_width != 0;
}

std::span<const Operand> EpilogueForm::operands() const {
  return std::span(step_->inputs).subspan(std::min<size_t>(Conv::kOperands, step_->inputs.size()));
}

bool EpilogueForm::allows(int width) const {
  return std::all_of(step_->outputs.begin(), step_->outputs.end() - 1,
                     [&](const Operand& output) { return output.shape()[1] % width == 0; });
}

int EpilogueForm::natural_width() const {
  const auto narrow = [](const Operand& output) { return size_of(output.dtype) <= 2; };
  return std::all_of(step_->outputs.begin(), step_->outputs.end(), narrow) ? 8 : 4;
}

bool EpilogueForm::writes_runs_of_bytes() const {
  return std::ranges::all_of(
      step_->outputs, [](const Operand& output) { return is_byte(output.dtype) && output.shape()[1] % 16 == 0; });
}

int EpilogueForm::prefetched_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < operands().size(); ++i) bytes += (vectors_ >> i & 1) * size_of(operands()[i].dtype);
  return static_cast<int>(bytes);
}

void EpilogueForm::describe(Source& source, int width, int tile) const {
  const auto* conv = step_->op.as<Conv>();
  const DType result = step_->outputs[0].logical;
  const Expr expr = conv && conv->epilogue ? without_needless_relu(*conv->epilogue, conv->quantizers)
                                           : Expr::identity(is_byte(result) ? DType::kFloat32 : result);
  source.constant("kWidth", width).constant("kBounded", shape_[1] % tile != 0 || step_->outputs.size() > 1);
  source.constant("kRagged", shape_[1] % width != 0).constant("kRows", writes_rows());
  if (writes_rows()) source.constant("kSteady", static_cast<int>(steady_));
  source.type("Operands", slots(operands(), 0, vectors_)).type("Parts", slots(step_->outputs, 0));
  source.expression(expr, 1 + operands().size(), may_approximate(expr, *step_));
}

void EpilogueForm::set_parts(EpilogueParams& params) const {
  const auto* conv = step_->op.as<Conv>();
  int first = 0;
  for (size_t i = 0; i < step_->outputs.size(); ++i) {
    const Operand& output = step_->outputs[i];
    const std::optional<int64_t> pitch = output.layout.pixel_pitch();
    PLANISH_ASSERT(pitch);
    const Quantizer quantizer = conv && !conv->quantizers.empty() ? conv->quantizers[i] : Quantizer{output.dtype};
    params.parts[i] = {0, static_cast<u32>(*pitch * size_of(output.dtype)), first,
                       first + static_cast<int>(output.shape()[1]), rounding_of(quantizer)};
    first = params.parts[i].end;
  }
  for (size_t i = 0; i < operands().size(); ++i) {
    params.operands[i] = image_of(operands()[i].layout);
    if ((vectors_ >> i & 1) != 0) params.operands[i].x = vector_pitch(operands()[i]).value_or(0);
  }
}

void EpilogueForm::set_rows(EpilogueParams& params) const {
  params.rows = image_of_rows(step_->outputs[0].layout);
  params.row_width = Divisor::of(step_->op.as<Conv>()->row_width);
  for (size_t i = 0; i < operands().size(); ++i) params.operands[i] = image_of_rows(operands()[i].layout);
}

EpilogueParams EpilogueForm::params() const {
  const auto extent = [&](size_t from_last) {
    return Divisor::of(from_last + 2 < shape_.size() ? shape_[shape_.size() - 1 - from_last] : 1);
  };
  EpilogueParams params{
      .channels = static_cast<int>(shape_[1]), .out_x = extent(0), .out_y = extent(1), .out_z = extent(2)};
  writes_rows() ? set_rows(params) : set_parts(params);
  return params;
}

void EpilogueForm::bind(EpilogueParams& params, const Launch& launch) const {
  params.rows.address = address_of(launch.outputs[0]);
  for (size_t i = 0; i < launch.outputs.size(); ++i)
    params.parts[i].address = address_of(launch.outputs[i]) - params.parts[i].first * size_of(step_->outputs[i].dtype);
  for (size_t i = Conv::kOperands; i < launch.inputs.size(); ++i)
    params.operands[i - Conv::kOperands].address = address_of(launch.inputs[i]);
}

}  // namespace planish::cuda
