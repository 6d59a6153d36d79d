#include "accuracy/calibration.h"

#include <set>

namespace planish::accuracy {

TensorRanges calibrate(const onnx::Model& model, std::span<const Sample> samples, Method method, int threads) {
  std::map<std::string, Histogram> histograms;
  survey(model, samples, threads, "calibrating", [&](const Graph& graph) {
    std::vector<Watch> watches;
    std::set<const Value*> watched;
    for (const Node* node : graph.sorted_nodes()) {
      if (!suits_integers(*node, {.stems = true})) continue;
      for (const size_t i : calibrated_inputs(*node)) {
        Value* value = node->inputs[i];
        if (value->name.empty() || !watched.insert(value).second) continue;
        watches.push_back({value, [&histogram = histograms[value->name]](const Tensor& tensor) {
                             histogram.add(tensor.cast(DType::kFloat32).as<const float>());
                           }});
      }
    }
    return watches;
  });
  TensorRanges ranges;
  for (const auto& [name, histogram] : histograms)
    if (const TensorRange range = histogram.range(method); range.largest > 0) ranges[name] = range;
  return ranges;
}

}  // namespace planish::accuracy
