#include "accuracy/overflow.h"

#include <algorithm>
#include <cmath>

#include "engine/storage.h"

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

void note(std::vector<Overflow>& found, const Overflow& layer) {
  if (layer.largest <= kLargestNarrow) return;
  auto known = std::ranges::find_if(
      found, [&](const Overflow& x) { return x.factor == layer.factor && x.nodes == layer.nodes; });
  if (known == found.end()) known = found.insert(known, layer);
  known->largest = std::max(known->largest, layer.largest);
}

}  // namespace

std::vector<Overflow> find_overflows(const onnx::Model& model, std::span<const Sample> samples, int threads) {
  std::vector<Overflow> found;
  // Every tensor that fp16 would round.
  survey(model, samples, threads, "measuring ranges", [&](const Graph& graph) {
    const std::vector<Node*> nodes = graph.sorted_nodes();
    const std::vector<DType> stored = storage_types(graph, nodes, Precision::kFp16);
    std::vector<Watch> watches;
    const auto watch = [&](Value* value, const Node& node, bool factor) {
      if (!computes_as_float32(value->dtype())) return;
      watches.push_back({value, [&found, factor, origins = node.origins](const Tensor& tensor) {
                           note(found, {factor, origins, largest_finite(tensor)});
                         }});
    };
    for (const Node* node : nodes) {
      for (Value* input : node->inputs)
        if (is_multiplied_by(input, node)) watch(input, *node, true);
      for (Value* output : node->outputs)
        if (stored[output->id] == DType::kFloat16) watch(output, *node, false);
    }
    return watches;
  });
  return found;
}

Overflows nodes_of(std::span<const Overflow> overflows) {
  Overflows names;
  for (const Overflow& one : overflows)
    (one.factor ? names.factors : names.results).insert(one.nodes.begin(), one.nodes.end());
  return names;
}

}  // namespace planish::accuracy
