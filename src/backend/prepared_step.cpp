#include "backend/prepared_step.h"

#include "backend/weight_store.h"
#include "ir/ops/plugin.h"

namespace planish {

PreparedStep::PreparedStep(const Step& step, const Tactic& tactic, WeightStore& weights)
    : step_(&step), tactic_(tactic.name), on_host_(tactic.on_host), kernel_(tactic.prepare(weights)) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Operand& input = step.inputs[i];
    const bool packed = on_host_ || (i < 32 && (tactic.packed_inputs >> i & 1) != 0);
    constants_.push_back(input.constant && !packed ? weights.get(*input.constant, input.dtype) : nullptr);
  }
}

bool PreparedStep::recordable() const { return !on_host_ && !step_->op.as<Plugin>(); }

void PreparedStep::run(Queue& queue, std::span<std::byte* const> buffers, std::byte* scratch,
                       std::vector<std::byte*>& addresses) const {
  const auto add = [&](const Operand& operand) {
    std::byte* start = operand.constant ? constants_[addresses.size()].get() : buffers[operand.buffer];
    addresses.push_back(start ? start + operand.layout.offset * size_of(operand.dtype) : nullptr);
  };
  addresses.clear();
  for (const Operand& input : step_->inputs) add(input);
  for (const Operand& output : step_->outputs) add(output);
  const std::span<std::byte* const> all = addresses;
  kernel_->run(queue, {all.first(step_->inputs.size()), all.last(step_->outputs.size()), scratch});
}

}  // namespace planish
