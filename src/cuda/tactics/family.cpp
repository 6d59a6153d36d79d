#include "cuda/tactics/family.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "ir/ops/conv.h"

namespace planish::cuda {

static_assert(kLoopAxes == kMaxLoopRank && kLoopOperands >= kMaxExprInputs + 2);

bool has_tensor_cores(const Request& request, DType dtype) {
  if (dtype == DType::kFloat16 || (is_byte(dtype) && request.step.op.as<Conv>())) return request.gpu.capability >= 75;
  const bool as_tf32 = dtype == DType::kFloat32 && request.step.precision == Precision::kTf32;
  return (as_tf32 || dtype == DType::kBFloat16) && request.gpu.capability >= 80;
}

DType sum_type(DType dtype) {
  if (is_float(dtype)) return computes_as_float32(dtype) ? DType::kFloat32 : dtype;
  return is_signed_integer(dtype) ? DType::kInt64 : DType::kUint64;
}

bool may_approximate(const Expr& expr, const Step& step) {
  const bool quantizes = step.op.as<Conv>() && step.precision != Precision::kFp32;
  const auto narrow = [&](const Operand& output) {
    return is_byte(output.dtype) ? quantizes : is_float(output.dtype) && size_of(output.dtype) == 2;
  };
  const auto smooth = [](const Instruction& instruction) {
    const Fn fn = instruction.fn;
    return (is_float(instruction.dtype) || (fn == Fn::kInput && is_byte(instruction.dtype))) && fn != Fn::kFloor &&
           fn != Fn::kCeil && fn != Fn::kRound && fn != Fn::kRem && fn != Fn::kMod && fn != Fn::kSign;
  };
  return std::all_of(step.outputs.begin(), step.outputs.end(), narrow) &&
         std::all_of(expr.code.begin(), expr.code.end(), smooth);
}

std::string slots(std::span<const Operand> operands, int first, uint32_t vectors) {
  std::string text;
  for (size_t i = 0; i < operands.size(); ++i)
    text += fmt::format("{}Slot<{}, {}{}>", i > 0 ? ", " : "", first + i, device_type(operands[i].dtype),
                        (vectors >> i & 1) != 0 ? ", true" : "");
  return "List<" + text + ">";
}

uint32_t OperandMask::offered(uint32_t possible, const TacticQuery& query) const {
  if (query.wanted.empty()) return possible;
  uint32_t wanted = 0;
  if (const size_t at = query.wanted.rfind(tag); at != std::string_view::npos)
    std::from_chars(query.wanted.data() + at + tag.size(), query.wanted.data() + query.wanted.size(), wanted);
  return (wanted & ~possible) == 0 ? wanted : possible;
}

std::string OperandMask::suffix(uint32_t mask) const { return mask != 0 ? fmt::format("{}{}", tag, mask) : ""; }

void rank_by_cost(Candidates& found, size_t first, std::span<const double> costs) {
  std::vector<size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return costs[a] < costs[b]; });
  Candidates unranked(found.begin() + static_cast<ptrdiff_t>(first), found.end());
  for (size_t i = 0; i < order.size(); ++i) found[first + i] = std::move(unranked[order[i]]);
}

Extents extents_of(const Shape& shape) {
  Extents extents{static_cast<u32>(element_count(shape)), static_cast<int>(shape.size())};
  for (int axis = 0; axis < kLoopAxes; ++axis)
    extents.axes[axis] = Divisor::of(axis < extents.rank ? shape[extents.rank - 1 - axis] : 1);
  return extents;
}

Strided strides_of(const Layout& layout) {
  PLANISH_ASSERT(layout.rank() <= kLoopAxes);
  Strided strided = {};
  std::copy(layout.strides.rbegin(), layout.strides.rend(), strided.strides);
  return strided;
}

LoopParams loop_params(const Loop& loop) {
  PLANISH_ASSERT(loop.size() <= kLoopOperands);
  LoopParams params{extents_of(loop[0].shape)};
  std::transform(loop.begin(), loop.end(), params.operands, strides_of);
  return params;
}

void bind_loop(LoopParams& loop, const Launch& launch) {
  loop.operands[0].address = address_of(launch.outputs[0]);
  for (size_t i = 0; i < launch.inputs.size(); ++i) loop.operands[i + 1].address = address_of(launch.inputs[i]);
}

}  // namespace planish::cuda
