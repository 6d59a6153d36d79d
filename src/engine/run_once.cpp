#include "engine/run_once.h"

#include "engine/planner.h"

namespace planish {

std::vector<Tensor> run_once(Executor& executor, WeightStore& weights, Graph graph, Tensors inputs) {
  const std::shared_ptr<const Plan> plan =
      Planner(executor.target(), weights, Precision::kFp32, false).tune(std::move(graph), false, {});
  std::vector<GrowingBuffer> staging(inputs.size());
  std::vector<std::byte*> boundary;
  boundary.reserve(inputs.size() + plan->schedule.outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) boundary.push_back(executor.to_target(inputs[i], staging[i]));
  std::vector<Tensor> outputs;
  for (const TensorType& type : plan->schedule.outputs) boundary.push_back(outputs.emplace_back(type).data());
  executor.bind(plan, boundary).enqueue();
  executor.queue().synchronize();
  return outputs;
}

}  // namespace planish
