#include "accuracy/kernel_check.h"

#include <deque>

#include "accuracy/specimens.h"
#include "backend/candidates.h"
#include "backend/reference_tactic.h"
#include "backend/trial.h"
#include "engine/planner.h"
#include "ir/ops/conv.h"

namespace planish::accuracy {
namespace {

// The first word of a tactic's name stands for its kernel; the rest is a tiling. Integers have kernels of their own,
// and so have rows.
std::string family_of(const Step& step, const std::string& tactic) {
  const Conv* conv = step.op.as<Conv>();
  return fmt::format("{} {} {} {}", step.op.name(), tactic.substr(0, tactic.find_first_of(" _+")),
                     is_byte(step.inputs[0].dtype), conv && conv->row_width != 0);
}

// A trial fills the other operands at random.
void give_first_input(Step& step, const Tensor& values) {
  for (Operand& input : step.inputs) {
    if (input.buffer != 0) continue;
    input.buffer = -1;
    input.constant = Constant(values);
  }
}

std::deque<Step> specimen_steps(Target& target, WeightStore& weights) {
  std::deque<Step> steps;
  for (const Precision precision : {Precision::kFp16, Precision::kFp32, Precision::kBf16, Precision::kInt8}) {
    if (precision == Precision::kInt8 ? !target.traits().integers.convs : target.precision_for(precision) != precision)
      continue;
    const Planner planner(target, weights, Precisions(target, precision, {.ranges = {{"x", {1}}}}), false);
    for (Specimen& specimen : specimens()) {
      Schedule schedule = planner.schedule(std::move(specimen.graph));
      for (Step& step : schedule.steps) {
        if (specimen.x) give_first_input(step, *specimen.x);
        steps.push_back(std::move(step));
      }
    }
  }
  return steps;
}

KernelCheck check(Target& target, Queue& queue, WeightStore& weights, const Step& step, const Tactic& tactic) {
  KernelCheck result{std::string(step.op.name()), tactic.name};
  try {
    const PreparedStep reference(step, reference_tactic(step), weights);
    const PreparedStep kernel(step, tactic, weights);
    Trial trial(target, queue, step, reference);
    result.error = trial.error(kernel);
    if (result.error > trial.tolerance())
      result.problem =
          fmt::format("its relative error is {:.2g}, and the limit {:.2g}", result.error, trial.tolerance());
  } catch (const Error& error) {
    result.problem = error.what();
  }
  return result;
}

}  // namespace

std::vector<KernelCheck> check_kernels(Target& target) {
  WeightStore weights(target);
  const std::deque<Step> steps = specimen_steps(target, weights);
  std::set<std::string> families;
  std::vector<const Step*> chosen;
  std::vector<Tactic> tactics;
  for (const Step& step : steps) {
    for (Tactic& tactic : candidates(target, step, {})) {
      if (tactic.on_host || !families.insert(family_of(step, tactic.name)).second) continue;
      chosen.push_back(&step);
      tactics.push_back(std::move(tactic));
    }
  }
  target.compile(sources_of(tactics));

  const std::unique_ptr<Queue> queue = target.make_queue();
  std::vector<KernelCheck> checks;
  checks.reserve(tactics.size());
  for (size_t i = 0; i < tactics.size(); ++i) checks.push_back(check(target, *queue, weights, *chosen[i], tactics[i]));
  return checks;
}

}  // namespace planish::accuracy
