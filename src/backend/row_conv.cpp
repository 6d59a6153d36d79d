#include "backend/row_conv.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/epilogue.h"
#include "ir/ops/conv.h"
#include "ir/ops/pointwise.h"

namespace planish {
namespace {

bool is_float32(const Operand& operand) {
  return operand.dtype == DType::kFloat32 && operand.logical == DType::kFloat32;
}

// Only on tensor cores: arithmetic bounds the others, which would gain nothing.
bool may_write_rows(const Step& step) {
  const Conv* conv = step.op.as<Conv>();
  return conv && conv->groups == 1 && conv->window.rank() <= 2 && step.inputs.size() == Conv::kOperands &&
         step.inputs[0].shape()[1] > kStemChannels && step.outputs.size() == 1 && is_float32(step.outputs[0]) &&
         step.inputs[1].constant && step.inputs[2].constant && step.precision != Precision::kFp32;
}

bool is_within_reach(const Operand& operand) {
  return is_float32(operand) && operand.layout.end() <= INT32_MAX &&
         std::ranges::all_of(operand.layout.strides, [](int64_t stride) { return stride >= 0; });
}

// The same elements, with the axes in `order` regrouped as `shape`.
std::optional<Layout> regrouped(const Layout& layout, std::span<const int> order, const Shape& shape) {
  return compose(Layout::dense(shape), layout.permuted(order));
}

bool lie_alike(const Layout& a, const Layout& b) {
  const Loop loop = simplified({a, b});
  return loop[0] == loop[1];
}

// Whether stores can fill sectors: from one pixel to the next, or along a pixel's rows.
bool is_written_in_runs(const Layout& rows) {
  constexpr int64_t kSectorFloats = 8;
  const int columns = rows.rank() - 1;
  int pixels = columns - 2;
  while (pixels > 0 && rows.shape[pixels] == 1) --pixels;
  if (pixels == 0 || rows.strides[pixels] == 1) return true;
  const int64_t width = rows.shape[columns];
  return rows.strides[columns] == 1 &&
         (width >= kSectorFloats || rows.shape[columns - 1] == 1 || rows.strides[columns - 1] == width);
}

std::optional<Step> joined(const Step& product, const Step& reader) {
  const Layout& result = product.outputs[0].layout;
  const Operand* source = source_of(reader);
  if (!source || !reader.op.as<Pointwise>() || reader.inputs.size() > kMaxExprInputs ||
      !std::ranges::all_of(reader.inputs, is_within_reach) || !is_within_reach(reader.outputs[0]))
    return std::nullopt;
  const Layout& read = source->layout;
  if (source->buffer != product.outputs[0].buffer || read.count() != result.count() || read.count() < 2)
    return std::nullopt;

  std::vector<int> order(read.rank());  // That of the result in memory, with a row last.
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return read.shape[axis] == 1 ? INT64_MAX : read.strides[axis]; });
  Conv conv = *product.op.as<Conv>();
  conv.row_width = read.shape[order.back()];
  if (result.shape[1] % conv.row_width != 0) return std::nullopt;
  const Layout rows = conv.as_rows(result);
  if (const auto picked = regrouped(read, order, rows.shape); !picked || !lie_alike(*picked, rows)) return std::nullopt;

  Step step = product;
  step.outputs = reader.outputs;
  ExprBuilder builder;
  Term sum = builder.input(0, DType::kFloat32);
  if (conv.epilogue) sum = builder.inline_expr(*conv.epilogue, {&sum, 1});
  std::vector<Term> terms;
  for (const Operand& input : reader.inputs) {
    if (input.constant) step.inputs.push_back(input);
    const int index = static_cast<int>(step.inputs.size()) - Conv::kOperands;
    terms.push_back(input.constant ? builder.input(index, DType::kFloat32) : sum);
  }
  conv.epilogue = builder.finish(builder.inline_expr(reader.op.as<Pointwise>()->expr, terms));
  if (magnifies_rounding(*conv.epilogue)) return std::nullopt;
  for (const std::span<Operand> operands : {std::span(step.inputs).subspan(Conv::kOperands), std::span(step.outputs)}) {
    for (Operand& operand : operands) {
      const std::optional<Layout> layout = regrouped(operand.layout, order, rows.shape);
      if (!layout) return std::nullopt;
      operand.layout = *layout;
    }
  }
  if (!is_written_in_runs(step.outputs[0].layout)) return std::nullopt;
  step.op = conv;
  add_origins(step, reader);
  return step;
}

// Where a convolution can take in a copy of its result, later expressions read the copy. Some exports give a head raw
// as well as decoded.
void read_from_copies(std::vector<Step>& steps) {
  struct Copied {
    const Step* product;
    const Step* copy = nullptr;
  };
  std::map<int, Copied> results;  // By buffer.
  for (Step& step : steps) {
    if (may_write_rows(step)) results.try_emplace(step.outputs[0].buffer, Copied{&step});
    const Pointwise* pointwise = step.op.as<Pointwise>();
    if (!pointwise) continue;
    for (Operand& input : step.inputs) {
      const auto found = results.find(input.buffer);
      if (found == results.end()) continue;
      auto& [product, copy] = found->second;
      if (!copy && pointwise->expr.is_identity() && joined(*product, step)) {
        copy = &step;
      } else if (copy && copy->inputs[0].layout == input.layout && copy->outputs[0].buffer != step.outputs[0].buffer) {
        input = copy->outputs[0];
      }
    }
  }
}

}  // namespace

void join_row_convs(Schedule& schedule, const std::function<bool(const Step&)>& allowed) {
  std::vector<Step>& steps = schedule.steps;
  read_from_copies(steps);
  std::map<int, int> uses = buffer_uses(steps);
  std::map<int, size_t> writers;  // By buffer: the convolutions that may be joined.
  std::vector<std::optional<Step>> kept;
  for (Step& step : steps) {
    for (const Operand& input : step.inputs) {
      const auto writer = writers.find(input.buffer);
      if (writer == writers.end()) continue;
      std::optional<Step>& product = kept[writer->second];
      if (std::optional<Step> whole = joined(product.value(), step); whole && allowed(*whole)) {
        schedule.spares.push_back(std::exchange(product, std::nullopt).value());
        schedule.spares.push_back(std::exchange(step, std::move(*whole)));
      }
      break;
    }
    const int written = step.outputs[0].buffer;
    if (may_write_rows(step) && step.op.as<Conv>()->row_width == 0 && written >= schedule.boundary_buffers() &&
        uses[written] == 2)
      writers[written] = kept.size();
    kept.emplace_back(std::move(step));
  }
  steps.clear();
  for (std::optional<Step>& step : kept)
    if (step) steps.push_back(std::move(*step));
}

}  // namespace planish
