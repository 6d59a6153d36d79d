#include "backend/candidates.h"

#include <algorithm>
#include <set>

#include "backend/plugin_tactic.h"
#include "backend/reference_tactic.h"
#include "ir/ops/conv.h"
#include "ir/ops/plugin.h"
#include "ir/ops/pointwise.h"

namespace planish {
namespace {

// Whether the step keeps to what step.h promises; the rest is too rare to be worth a kernel.
bool is_ordinary(const Step& step) {
  if (step.op.as<Plugin>()) return true;
  const auto empty = [](const Operand& input) { return input.layout.count() == 0; };
  if (std::any_of(step.inputs.begin(), step.inputs.end(), empty)) return false;
  if (step.op.as<Conv>()) return computes_as_float32(step.inputs[0].dtype) || is_byte(step.inputs[0].dtype);
  if (!step.op.as<Pointwise>()) return true;
  Loop loop = {step.outputs[0].layout};
  for (const Operand& input : step.inputs) loop.push_back(input.layout);
  return step.inputs.size() <= kMaxExprInputs && simplified(loop)[0].rank() <= kMaxLoopRank;
}

}  // namespace

std::vector<Tactic> candidates(const Target& target, const Step& step, const TacticQuery& query) {
  if (step.op.as<Plugin>() && target.traits().host_memory) return {cpu_plugin_tactic(step)};
  std::vector<Tactic> tactics;
  if (is_ordinary(step)) tactics = target.tactics(step, query);
  if (tactics.empty()) tactics.push_back(reference_tactic(step));
  return tactics;
}

const Tactic* find_tactic(std::span<const Tactic> tactics, std::string_view name) {
  const auto found = std::find_if(tactics.begin(), tactics.end(), [&](const Tactic& t) { return t.name == name; });
  return found == tactics.end() ? nullptr : &*found;
}

std::vector<std::string> sources_of(std::span<const Tactic> tactics) {
  std::set<std::string_view> seen = {""};
  std::vector<std::string> sources;
  for (const Tactic& tactic : tactics)
    if (seen.insert(tactic.source).second) sources.push_back(tactic.source);
  return sources;
}

}  // namespace planish
