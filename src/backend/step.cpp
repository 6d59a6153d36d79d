#include "backend/step.h"

#include <algorithm>

#include "backend/chain.h"
#include "ir/ops/attention.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"
#include "ir/ops/pool.h"

namespace planish {

std::string signature(const Step& step) {
  std::string text = fmt::format("{} {}", step.op.text(), name_of(step.precision));
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      Layout layout = operand.layout;
      layout.offset %= kBufferAlignment;
      for (int axis = 0; axis < layout.rank(); ++axis)
        if (layout.shape[axis] == 1) layout.strides[axis] = 0;
      text += fmt::format(" {}{}{}", operand.constant ? "constant " : "", name_of(operand.dtype), to_string(layout));
    }
  }
  return text;
}

int64_t flops(const Step& step) {
  int64_t results = 0;
  if (const Chain* chain = step.op.as<Chain>()) {
    for (const Step& link : chain->links) results += flops(link);
    return results;
  }
  for (const Operand& output : step.outputs) results += output.layout.count();
  if (step.op.as<Conv>()) return 2 * results * (step.inputs[1].layout.count() / step.inputs[1].shape()[0]);
  if (step.op.as<MatMul>()) return 2 * results * step.inputs[0].shape().back();
  if (step.op.as<Attention>()) {
    const Shape& values = step.inputs[2].shape();
    return 2 * results / values.back() * values.end()[-2] * (step.inputs[0].shape().back() + values.back());
  }
  if (const Pool* pool = step.op.as<Pool>()) return results * pool->window.taps();
  return std::max(results, step.inputs[0].layout.count());
}

int64_t bytes_moved(const Step& step) {
  int64_t total = 0;
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      int64_t bytes = size_of(operand.dtype);
      for (int axis = 0; axis < operand.layout.rank(); ++axis)
        if (operand.layout.strides[axis] != 0) bytes *= operand.shape()[axis];
      total += bytes;
    }
  }
  return total;
}

std::map<int, int> buffer_uses(std::span<const Step> steps) {
  std::map<int, int> uses;
  for (const Step& step : steps)
    for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs})
      for (const Operand& operand : *operands) ++uses[operand.buffer];
  return uses;
}

const Operand* source_of(const Step& step) {
  const auto varies = [](const Operand& input) { return !input.constant; };
  if (std::ranges::count_if(step.inputs, varies) != 1) return nullptr;
  return &*std::ranges::find_if(step.inputs, varies);
}

void add_origins(Step& step, const Step& part) {
  for (const std::string& origin : part.origins)
    if (std::ranges::count(step.origins, origin) == 0) step.origins.push_back(origin);
}

}  // namespace planish
