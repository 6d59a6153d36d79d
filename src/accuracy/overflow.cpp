#include "accuracy/overflow.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "cpu/target.h"
#include "engine/run_once.h"
#include "engine/storage.h"
#include "import/onnx/lower.h"
#include "passes/optimize.h"

namespace planish::accuracy {
namespace {

// An infinity is one in any type.
double largest_finite(const Tensor& tensor) {
  float largest = 0;
  const Tensor floats = tensor.cast(DType::kFloat32);
  for (const float value : floats.as<const float>())
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  return largest;
}

class Survey {
 public:
  explicit Survey(int threads) : cpu_(make_cpu_target(threads)) {}

  void add_sample(const onnx::Model& model, Tensors inputs) {
    std::vector<onnx::InputSpec> specs;
    for (const Tensor& input : inputs) specs.push_back({input.type(), false});
    onnx::run_stages(onnx::Lowering(model, specs), inputs,
                     [this](Graph graph, Tensors given) { return run_watched(std::move(graph), given); });
  }

  const std::vector<Overflow>& found() const { return found_; }

 private:
  struct Watch {
    Overflow layer;
    std::optional<Constant> constant;  // Else it is this output of the graph.
    size_t output = 0;
  };

  // Makes an output of every tensor that fp16 would round.
  static std::vector<Watch> add_watches(Graph& graph) {
    const std::vector<Node*> nodes = graph.sorted_nodes();
    const std::vector<DType> stored = storage_types(graph, nodes, Precision::kFp16);
    std::vector<Watch> watches;
    std::map<const Value*, size_t> outputs;
    const auto watch = [&](Value* value, const Node& node, bool factor) {
      if (!computes_as_float32(value->dtype())) return;
      if (!value->constant && outputs.try_emplace(value, graph.outputs().size()).second) graph.add_output(value);
      watches.push_back({{factor, node.origins}, value->constant, outputs[value]});
    };
    for (const Node* node : nodes) {
      for (Value* input : node->inputs)
        if (is_multiplied_by(input, node)) watch(input, *node, true);
      for (Value* output : node->outputs)
        if (stored[output->id] == DType::kFloat16) watch(output, *node, false);
    }
    return watches;
  }

  std::vector<Tensor> run_watched(Graph graph, Tensors inputs) {
    optimize(graph);
    const size_t own_outputs = graph.outputs().size();
    const std::vector<Watch> watches = add_watches(graph);
    std::vector<Tensor> outputs = run_once(executor_, weights_, std::move(graph), inputs);
    for (const Watch& watch : watches)
      note(watch.layer, largest_finite(watch.constant ? watch.constant->tensor() : outputs[watch.output]));
    outputs.resize(own_outputs);
    return outputs;
  }

  void note(const Overflow& layer, double largest) {
    if (largest <= kLargestNarrow) return;
    auto known = std::ranges::find_if(
        found_, [&](const Overflow& x) { return x.factor == layer.factor && x.nodes == layer.nodes; });
    if (known == found_.end()) known = found_.insert(known, layer);
    known->largest = std::max(known->largest, largest);
  }

  const std::unique_ptr<Target> cpu_;
  WeightStore weights_{*cpu_};
  Executor executor_{*cpu_};
  std::vector<Overflow> found_;
};

}  // namespace

std::vector<Overflow> find_overflows(const onnx::Model& model, std::span<const std::vector<Tensor>> samples,
                                     int threads) {
  Survey survey(threads);
  for (const std::vector<Tensor>& sample : samples) {
    progress("measuring ranges", &sample - samples.data(), samples.size());
    survey.add_sample(model, sample);
  }
  return survey.found();
}

Overflows nodes_of(std::span<const Overflow> overflows) {
  Overflows names;
  for (const Overflow& one : overflows)
    (one.factor ? names.factors : names.results).insert(one.nodes.begin(), one.nodes.end());
  return names;
}

}  // namespace planish::accuracy
