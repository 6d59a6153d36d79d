#include "cpu/epilogue.h"

#include <algorithm>

#include "cpu/machine.h"
#include "cpu/walk.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"

namespace planish::cpu {
namespace {

static_assert(Conv::kOperands == MatMul::kOperands);
constexpr size_t kFirstOperand = Conv::kOperands;

}  // namespace

Epilogue::Epilogue(Isa isa, const Step& step, const std::optional<Expr>& expr, size_t output, int column_axis)
    : output_(output),
      types_{step.outputs[output].dtype},
      kernels_(elementwise_kernels(isa)),
      requantize_(requantize_kernel(isa)) {
  const Conv* conv = step.op.as<Conv>();
  if (conv && !conv->quantizers.empty()) quantizer_ = conv->quantizers[output];
  Loop loop = {step.outputs[output].layout};
  for (size_t i = kFirstOperand; i < step.inputs.size(); ++i) {
    loop.push_back(step.inputs[i].layout);
    types_.push_back(step.inputs[i].dtype);
  }
  PLANISH_ASSERT(loop.size() <= kMaxExprInputs);
  for (const Layout& layout : loop)
    column_strides_.push_back(layout.shape[column_axis] == 1 ? 1 : layout.strides[column_axis]);
  rows_ = coalesced_in_order(without_axis(loop, column_axis));

  const Expr whole = expr.value_or(Expr::identity(DType::kFloat32));
  const std::optional<EpilogueForm> form = form_of(whole);
  const auto is_matrix = [&](const Residual& residual) {
    const bool readable =
        residual.quantizer ? is_byte(step.inputs[0].dtype) : types_[residual.input] == DType::kFloat32;
    return residual.input == 0 || (readable && column_strides_[residual.input] == 1 && rows_[0].rank() == 1);
  };
  if (form && has_sink() && is_matrix(form->before) && is_matrix(form->after) &&
      !(form->grid && is_byte(step.inputs[0].dtype))) {
    form_ = *form;
    return;
  }
  std::vector<DType> inputs = types_;
  inputs[0] = DType::kFloat32;
  ExprBuilder builder;
  std::vector<Term> terms;
  for (const DType dtype : inputs)
    terms.push_back(builder.input(static_cast<int>(terms.size()), is_byte(dtype) ? dtype : whole.dtype()));
  program_.emplace(isa, quantizer_ ? builder.finish(quantizer_->quantize(builder.inline_expr(whole, terms))) : whole,
                   inputs, types_[0]);
}

Block Epilogue::block(const Launch& launch, size_t operand, int64_t row, int64_t column) const {
  std::byte* first = operand == 0 ? launch.outputs[output_] : launch.inputs[kFirstOperand + operand - 1];
  const int64_t offset = offset_of(rows_[operand], row) + column * column_strides_[operand];
  return {first + offset * size_of(types_[operand]), rows_[operand].strides.back(), column_strides_[operand]};
}

Sink Epilogue::sink(const Launch& launch, int64_t row, int64_t column) const {
  const Block output = block(launch, 0, row, column);
  Sink sink = {.data = floats(output.data),
               .pitch = output.row_stride,
               .clamps = form_.activation.kind == Activation::Kind::kClamp,
               .low = form_.activation.low,
               .high = form_.activation.high};
  if (form_.before.input != 0) {
    const Block residual = block(launch, form_.before.input, row, column);
    sink.residual = floats(residual.data);
    sink.residual_pitch = residual.row_stride;
  }
  return sink;
}

void Epilogue::look_ahead(const Launch& launch, const Region& region, Lookahead& lookahead) const {
  for (size_t i = 0; i < types_.size() && rows_[0].rank() == 1; ++i) {
    const Block rows = block(launch, i, region.row, region.column);
    if (rows.column_stride == 1 && rows.row_stride != 0)
      lookahead.add(rows.data, rows.row_stride, region.rows, region.columns, size_of(types_[i]));
  }
}

void Epilogue::finish(const Launch& launch, const Region& region, std::byte* scratch) const {
  if (program_) return interpret(nullptr, launch, region, scratch);
  const bool activates = form_.activation.kind > Activation::Kind::kClamp || form_.after.input != 0;
  if (!activates && !form_.grid) return;  // The sink did it all.
  const Block output = block(launch, 0, region.row, region.column);
  const Block residual = form_.after.input != 0 ? block(launch, form_.after.input, region.row, region.column) : Block{};
  if (activates)
    kernels_.activate(form_.activation, floats(output.data), output.row_stride, floats(residual.data),
                      residual.row_stride, region.rows, region.columns);
  if (form_.grid) kernels_.snap(*form_.grid, floats(output.data), output.row_stride, region.rows, region.columns);
}

void Epilogue::finish_from(const Block& sums, const Launch& launch, const Region& region, std::byte* scratch) const {
  interpret(&sums, launch, region, scratch);
}

void Epilogue::finish_integers(const IntegerSums& sums, const Launch& launch, const Region& region,
                               std::byte* scratch) const {
  const auto rows_of = [&](size_t operand, const std::optional<Quantizer>& quantizer) {
    const Block rows = block(launch, operand, region.row, region.column);
    return Rows{rows.data, rows.row_stride, quantizer};
  };
  const auto residual = [&](const Residual& one) {
    return one.input != 0 ? rows_of(one.input, one.quantizer) : Rows{};
  };
  const Block reals = block_of(sums.data, sums.pitch);
  requantize_({sums, residual(form_.before), residual(form_.after),
               program_ ? Rows{reals.data, sums.pitch} : rows_of(0, quantizer_), form_.activation, region.rows,
               region.columns});
  if (program_) interpret(&reals, launch, region, scratch);
}

void Epilogue::interpret(const Block* sums, const Launch& launch, const Region& region, std::byte* scratch) const {
  const int64_t run = rows_[0].shape.back();  // Rows that are evenly spaced in every operand.
  for (int64_t c = 0; c < region.columns; c += Program::kBlock) {
    const int64_t columns = std::min(Program::kBlock, region.columns - c);
    for (int64_t r = 0, rows = 0; r < region.rows; r += rows) {
      rows = std::min({Program::kBlock / columns, region.rows - r, run - (region.row + r) % run});
      std::array<Block, kMaxExprInputs> inputs;
      for (size_t i = 0; i < types_.size(); ++i) inputs[i] = block(launch, i, region.row + r, region.column + c);
      const Block output = inputs[0];
      if (sums != nullptr) inputs[0] = block_of(floats(sums->data) + r * sums->row_stride + c, sums->row_stride);
      program_->run(inputs, output, rows, columns, scratch);
    }
  }
}

std::vector<Epilogue> conv_epilogues(Isa isa, const Step& step) {
  std::vector<Epilogue> epilogues;
  epilogues.reserve(step.outputs.size());
  for (size_t i = 0; i < step.outputs.size(); ++i)
    epilogues.emplace_back(isa, step, step.op.as<Conv>()->epilogue, i, 1);
  return epilogues;
}

int64_t most_scratch_bytes(std::span<const Epilogue> epilogues) {
  return std::ranges::max_element(epilogues, {}, &Epilogue::scratch_bytes)->scratch_bytes();
}

}  // namespace planish::cpu
