#include "accuracy/survey.h"

#include "base/log.h"
#include "cpu/target.h"
#include "engine/run_once.h"
#include "import/onnx/lower.h"
#include "passes/optimize.h"

namespace planish::accuracy {

void survey(const onnx::Model& model, std::span<const Sample> samples, int threads, std::string_view stage,
            const std::function<std::vector<Watch>(const Graph&)>& choose) {
  const std::unique_ptr<Target> cpu = make_cpu_target(threads);
  WeightStore weights(*cpu);
  Executor executor(*cpu);
  const auto run_watched = [&](Graph graph, Tensors inputs) {
    optimize(graph);
    const size_t own_outputs = graph.outputs().size();
    const std::vector<Watch> watches = choose(graph);
    std::map<const Value*, size_t> positions;
    std::vector<std::function<Tensor(Tensors outputs)>> sources;
    for (const Watch& watch : watches) {
      const auto [position, added] = positions.try_emplace(watch.value, graph.outputs().size());
      if (added && !watch.value->constant) graph.add_output(watch.value);
      sources.emplace_back([constant = watch.value->constant, at = position->second](Tensors outputs) {
        return constant ? constant->tensor() : outputs[at];
      });
    }
    std::vector<Tensor> outputs = run_once(executor, weights, std::move(graph), inputs);
    for (size_t i = 0; i < watches.size(); ++i) watches[i].see(sources[i](outputs));
    outputs.resize(own_outputs);
    return outputs;
  };
  for (size_t i = 0; i < samples.size(); ++i) {
    progress(stage, i, samples.size());
    const std::vector<Tensor> inputs = samples[i]();
    std::vector<onnx::InputSpec> specs;
    for (const Tensor& input : inputs) specs.push_back({input.type(), false});
    onnx::run_stages(onnx::Lowering(model, specs), inputs, run_watched);
  }
  progress(stage, samples.size(), samples.size());
}

}  // namespace planish::accuracy
