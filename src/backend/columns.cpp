#include "backend/columns.h"

#include <algorithm>

#include "ir/ops/pointwise.h"

namespace planish {
namespace {

constexpr int64_t kSectorBytes = 32;
constexpr size_t kMostParts = 4;  // Every element computes them all.

int64_t columns_of(const Step& step) { return step.outputs[0].shape().back(); }

bool is_part(const Step& step) {
  const auto rises = [](const Operand& input) { return input.layout.strides.back() >= 0; };
  return step.op.as<Pointwise>() && step.outputs[0].layout.rank() > 1 && step.outputs[0].layout.strides.back() == 1 &&
         step.outputs[0].logical == DType::kFloat32 && source_of(step) && std::ranges::all_of(step.inputs, rises);
}

// Whether `right` is the columns that follow `left`.
bool continues(const Operand& left, const Operand& right) {
  Layout next = left.layout;
  next.offset += next.shape.back() * next.strides.back();
  next.shape.back() = right.shape().back();
  return left.buffer == right.buffer && left.logical == right.logical && next == right.layout;
}

// A part's constant, stretched over all the columns. What it gives outside its own is never used.
Operand stretched(Operand operand, int64_t before, int64_t columns) {
  const int64_t stride = operand.layout.strides.back();
  operand.layout.shape.back() = columns;
  if (stride == 0) return operand;
  const TensorType type = {operand.constant->type().dtype, {operand.constant->type().count() + columns * stride}};
  operand.constant = Constant::derived(type, fmt::format("{} in {}", before * stride, type.count()),
                                       {*operand.constant}, [=](std::span<const Tensor> sources) {
                                         const Tensor padded = Tensor::zeros(type);
                                         std::copy_n(sources[0].data(), sources[0].bytes(),
                                                     padded.data() + before * stride * size_of(type.dtype));
                                         return padded;
                                       });
  return operand;
}

// Of steps in the order of their columns.
std::optional<Step> joined(std::span<const Step* const> parts) {
  int64_t columns = 0;
  size_t inputs = 2;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0 && (!continues(parts[i - 1]->outputs[0], parts[i]->outputs[0]) ||
                  !continues(*source_of(*parts[i - 1]), *source_of(*parts[i]))))
      return std::nullopt;
    columns += columns_of(*parts[i]);
    inputs += parts[i]->inputs.size() - 1;
  }
  const auto is_narrow = [](const Step* part) {
    return columns_of(*part) * size_of(part->outputs[0].dtype) < kSectorBytes;
  };
  if (inputs > kMaxExprInputs || std::ranges::none_of(parts, is_narrow)) return std::nullopt;

  Step step = {parts[0]->op, {*source_of(*parts[0])}, parts[0]->outputs, parts[0]->precision};
  step.inputs[0].layout.shape.back() = step.outputs[0].layout.shape.back() = columns;
  std::vector<double> owners;  // The part of each column.
  for (size_t i = 0; i < parts.size(); ++i)
    owners.resize(owners.size() + columns_of(*parts[i]), static_cast<double>(i));
  step.inputs.push_back({.layout = Layout::dense({columns}).broadcast_to(step.outputs[0].shape()),
                         .constant = Constant(Tensor::from_doubles({DType::kFloat32, {columns}}, owners))});
  ExprBuilder builder;
  const Term source = builder.input(0, step.inputs[0].logical);
  const Term owner = builder.input(1, DType::kFloat32);
  std::optional<Term> result;
  int64_t before = 0;
  for (size_t i = 0; i < parts.size(); before += columns_of(*parts[i++])) {
    std::vector<Term> terms;
    for (const Operand& input : parts[i]->inputs) {
      terms.push_back(input.constant ? builder.input(static_cast<int>(step.inputs.size()), input.logical) : source);
      if (input.constant) step.inputs.push_back(stretched(input, before, columns));
    }
    const Term own = builder.inline_expr(parts[i]->op.as<Pointwise>()->expr, terms);
    result = result ? select(owner < static_cast<double>(i), *result, own) : own;
    add_origins(step, *parts[i]);
  }
  step.op = Pointwise{builder.finish(*result)};
  return step;
}

// Where the parts are that share a source with steps[first] and can wait for the last of them.
std::vector<size_t> parts_from(std::span<const std::optional<Step>> steps, size_t first) {
  constexpr size_t kReach = 64;
  const Step& leader = steps[first].value();
  if (!is_part(leader)) return {};
  const int written = leader.outputs[0].buffer;
  std::vector<size_t> places;
  for (size_t i = first; i < std::min(steps.size(), first + kReach) && places.size() < kMostParts; ++i) {
    if (!steps[i]) continue;
    const Step& step = *steps[i];
    if (std::ranges::count(step.inputs, written, &Operand::buffer) > 0) break;
    if (is_part(step) && step.outputs[0].buffer == written && source_of(step)->buffer == source_of(leader)->buffer)
      places.push_back(i);
  }
  return places;
}

// Of as many of the parts at these places, from the first on, as fit together. The others leave the list.
std::optional<Step> join_most(std::span<const std::optional<Step>> steps, std::vector<size_t>& places) {
  for (; places.size() > 1; places.pop_back()) {
    std::vector<const Step*> parts;
    parts.reserve(places.size());
    for (const size_t place : places) parts.push_back(&steps[place].value());
    std::ranges::sort(parts, {}, [](const Step* part) { return part->outputs[0].layout.offset; });
    if (std::optional<Step> whole = joined(parts)) return whole;
  }
  return std::nullopt;
}

}  // namespace

void join_columns(std::vector<Step>& steps) {
  std::vector<std::optional<Step>> left(std::make_move_iterator(steps.begin()), std::make_move_iterator(steps.end()));
  std::vector<bool> is_joined(left.size());
  steps.clear();
  for (size_t first = 0; first < left.size(); ++first) {
    if (!left[first]) continue;
    std::vector<size_t> places = parts_from(left, first);
    std::erase_if(places, [&](size_t place) { return is_joined[first] || is_joined[place]; });
    if (std::optional<Step> whole = join_most(left, places)) {
      for (const size_t place : places) left[place].reset();
      left[places.back()] = std::move(whole);
      is_joined[places.back()] = true;
    } else {
      steps.push_back(std::move(left[first].value()));
    }
  }
}

}  // namespace planish
