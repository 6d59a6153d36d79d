#include "vision/evidence.h"

#include <algorithm>

#include "base/text_file.h"
#include "engine/input_shapes.h"

namespace planish::vision {
namespace {

onnx::Stage first_stage(const onnx::Model& network, const ImageInput& input) {
  const InputShapes shapes(network, {});
  const std::vector<TensorType> types = input.types_for(network, input.least_batch, input.front.framing.limit);
  return shapes.explaining(types, [&] { return shapes.first_stage(types); });
}

// Backwards from the first output, along its values and not its shapes.
void trace_last_ops(const onnx::Graph& graph, HeadEvidence& evidence) {
  const std::set<std::string_view> weighted = {"Conv", "ConvTranspose", "Gemm", "MatMul", "QLinearConv"};
  const std::set<std::string_view> shaping = {"Reshape", "Slice", "Expand", "Unsqueeze", "Squeeze"};
  std::set<std::string_view> wanted = {graph.outputs[0].name};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_wanted = [&](const std::string& name) { return wanted.contains(name); };
    if (std::ranges::none_of(node->outputs, is_wanted) || weighted.contains(node->op_type) || node->inputs.empty())
      continue;
    if (evidence.last_ops.empty() && node->op_type == "Concat") evidence.parts = node->inputs.size();
    evidence.last_ops.insert(node->op_type);
    wanted.insert(node->inputs.begin(),
                  shaping.contains(node->op_type) ? node->inputs.begin() + 1 : node->inputs.end());
  }
}

}  // namespace

int64_t count_nodes(const onnx::Graph& graph, std::string_view op) {
  int64_t count = 0;
  for (const onnx::Node& node : graph.nodes) {
    count += node.op_type == op ? 1 : 0;
    for (const onnx::Graph* inner : onnx::subgraphs_of(node)) count += count_nodes(*inner, op);
  }
  return count;
}

std::string HeadEvidence::text() const {
  std::string text;
  for (const Output& output : outputs)
    text += fmt::format("{}\"{}\" {}", text.empty() ? "" : ", ", output.name,
                        to_string(TensorType{output.dtype, output.shape}));
  text += fmt::format(" for {}x{} pixels", frame.width, frame.height);
  if (named_classes > 0) text += fmt::format("; {} classes named", named_classes);
  for (const auto& [name, value] : kTaskWords)
    if (task == value) text += fmt::format("; task {}", name);
  return text;
}

HeadEvidence evidence_of(const onnx::Model& network, const ImageInput& input) {
  const onnx::Stage stage = first_stage(network, input);
  HeadEvidence evidence{.frame = input.front.framing.limit,
                        .batch = input.least_batch,
                        .has_segments = !stage.last(),
                        .takes_sizes = !input.front.sizes.empty(),
                        .deformable = count_nodes(network.graph, "GridSample") > 0};
  // Declared shapes are only hints, and those of dynamic exports say nothing.
  for (const onnx::ValueInfo& declared : network.graph.outputs) {
    TensorType type{declared.dtype.value_or(DType::kFloat32), {}};
    for (const onnx::Dimension& axis : declared.shape.value_or(std::vector<onnx::Dimension>()))
      type.shape.push_back(axis.extent);
    if (stage.last()) type = stage.graph.outputs()[evidence.outputs.size()]->type;
    evidence.outputs.push_back({declared.name, type.dtype, type.shape});
  }
  if (!evidence.outputs.empty()) trace_last_ops(network.graph, evidence);
  for (const auto& [key, value] : network.metadata)
    if (key == "head" || key == "description")
      for (const char* name : {"rtdetr", "rt-detr"})
        evidence.deformable = evidence.deformable || lower_case(value).find(name) != std::string::npos;
  return evidence;
}

int64_t classes_chosen_among(const onnx::Model& network, const ImageInput& input) {
  const onnx::Node* chooser = nullptr;
  for (const onnx::Node* node : onnx::live_nodes(network.graph))
    for (const char* op : {"ArgMax", "ReduceMax", "EfficientNMS_TRT"})
      if (node->op_type == op && !node->inputs.empty()) chooser = node;
  if (!chooser) return 0;
  const bool is_plugin = chooser->op_type == "EfficientNMS_TRT" && chooser->inputs.size() > 1;
  onnx::Model scores = network;
  scores.graph.outputs = {{chooser->inputs[is_plugin ? 1 : 0]}, {chooser->outputs[0]}};
  const onnx::Stage stage = first_stage(scores, input);
  if (!stage.last()) return 0;
  const Value* all = stage.graph.outputs()[0];
  const int64_t classes =
      is_plugin ? all->shape().back() : all->count() / std::max<int64_t>(stage.graph.outputs()[1]->count(), 1);
  return classes <= kMostClasses ? classes : 0;
}

}  // namespace planish::vision
