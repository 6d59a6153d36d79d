#include "accuracy/calibration.h"

#include <set>

namespace planish::accuracy {

TensorRanges calibrate(const onnx::Model& model, std::span<const Sample> samples, Method method, int threads) {
  std::map<std::string, Histogram> histograms;  // By the last of a tensor's names, which it has at every shape.
  std::map<std::string, std::string> last_names;
  survey(model, samples, threads, "calibrating", [&](const Graph& graph) {
    std::vector<Watch> watches;
    std::set<const Value*> watched;
    for (const Node* node : graph.sorted_nodes()) {
      if (!suits_integers(*node, {.stems = true})) continue;
      for (const size_t i : calibrated_inputs(*node)) {
        Value* value = node->inputs[i];
        const std::vector<std::string> names = names_for_range(value);
        if (names.empty() || !watched.insert(value).second) continue;
        last_names[names.front()] = names.back();
        watches.push_back({value, [&histogram = histograms[names.back()]](const Tensor& tensor) {
                             histogram.add(tensor.cast(DType::kFloat32).as<const float>());
                           }});
      }
    }
    return watches;
  });
  TensorRanges ranges;
  for (const auto& [name, histogram] : histograms)
    if (const TensorRange range = histogram.range(method); range.largest > 0) ranges[name] = range;
  for (const auto& [name, last] : last_names)
    if (ranges.contains(last)) ranges.try_emplace(name, ranges.at(last));
  return ranges;
}

}  // namespace planish::accuracy
