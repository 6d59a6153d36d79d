#include "import/onnx/edit.h"

#include <algorithm>

namespace planish::onnx {
namespace {

// In the graph's nodes, and in the graphs inside them that capture it.
void rename_reads(Graph& graph, const std::string& from, const std::string& to) {
  for (Node& node : graph.nodes) {
    std::replace(node.inputs.begin(), node.inputs.end(), from, to);
    for (auto& attribute : node.attributes) {
      auto* inner = std::get_if<std::shared_ptr<const Graph>>(&attribute.second);
      if (!inner || std::count((*inner)->captures.begin(), (*inner)->captures.end(), from) == 0) continue;
      Graph changed = **inner;
      rename_reads(changed, from, to);
      std::replace(changed.captures.begin(), changed.captures.end(), from, to);
      for (ValueInfo& output : changed.outputs)
        if (output.name == from) output.name = to;
      *inner = std::make_shared<const Graph>(std::move(changed));
    }
  }
}

// The shape in which `count` numbers broadcast over the input.
Shape channel_shape(const ValueInfo& input, int64_t count, std::string_view what) {
  if (count == 1) return {};
  const std::vector<Dimension> axes = input.shape.value_or(std::vector<Dimension>());
  if (axes.size() > 1 && axes[1].extent == count) {
    Shape shape(axes.size() - 1, 1);
    shape[0] = count;
    return shape;
  }
  if (axes.empty() || axes.back().extent != count)
    fail(
        "the {} of input \"{}\" has {} numbers, but neither its axis 1 nor its last is declared that long: give one "
        "number, or one a channel",
        what, input.name, count);
  return {count};
}

}  // namespace

void FreshNames::collect(const Graph& graph) {
  for (const ValueInfo& input : graph.inputs) taken_.insert(input.name);
  for (const auto& initializer : graph.initializers) taken_.insert(initializer.first);
  for (const Node& node : graph.nodes) {
    taken_.insert(node.outputs.begin(), node.outputs.end());
    for (const Graph* inner : subgraphs_of(node)) collect(*inner);
  }
}

std::string FreshNames::operator()(std::string wanted) {
  while (!take(wanted)) wanted += '_';
  return wanted;
}

void convert_input(Model& model, size_t index, const InputConversion& conversion) {
  Graph& graph = model.graph;
  ValueInfo& input = graph.inputs[index];
  const DType own = input.dtype.value_or(DType::kFloat32);
  if (!is_float(own) && (is_float(conversion.dtype) || !conversion.mean.empty() || !conversion.scale.empty()))
    fail("input \"{}\" is {}: only a floating-point input can be converted, except to another type of integer",
         input.name, name_of(own));
  if (std::any_of(graph.outputs.begin(), graph.outputs.end(), [&](const ValueInfo& x) { return x.name == input.name; }))
    fail("input \"{}\" cannot be converted, as it is also an output", input.name);
  constexpr int64_t kBroadcastingOpset = 7;
  if (model.opsets.try_emplace("", kBroadcastingOpset).first->second < kBroadcastingOpset)
    fail("converting an input needs a model of opset {} or later: export it again", kBroadcastingOpset);

  FreshNames names(graph);
  const auto fresh = [&](std::string_view purpose) { return names(fmt::format("{}/{}", input.name, purpose)); };
  // In float32 at least: a 16-bit scale such as 1/255 would be off by a part in 2,000.
  const DType wide = computes_as_float32(own) ? DType::kFloat32 : own;
  std::vector<Node> nodes;
  const auto add = [&](const std::string& op) -> Node& {
    const std::string source = nodes.empty() ? input.name : nodes.back().outputs[0];
    const std::string name = fresh(op);
    return nodes.emplace_back(Node{name, op, "", {source}, {name}});
  };
  const auto add_arithmetic = [&](const std::string& op, const std::vector<double>& numbers, std::string_view what) {
    if (numbers.empty()) return;
    const Shape shape = channel_shape(input, static_cast<int64_t>(numbers.size()), what);
    add(op).inputs.push_back(
        graph.initializers.emplace_back(fresh(what), Tensor::from_doubles({wide, shape}, numbers)).first);
  };
  add("Cast").attributes.emplace("to", static_cast<int64_t>(wide));
  add_arithmetic("Sub", conversion.mean, "mean");
  add_arithmetic("Mul", conversion.scale, "scale");
  if (wide != own) add("Cast").attributes.emplace("to", static_cast<int64_t>(own));

  rename_reads(graph, input.name, nodes.back().outputs[0]);
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
  input.dtype = conversion.dtype;
  if (input.shape && input.shape->size() == 4 && (!conversion.mean.empty() || !conversion.scale.empty())) {
    model.metadata["planish.mean"] = "0";
    model.metadata["planish.scale"] = "1";
  }
}

void convert_output(Model& model, size_t index, DType dtype) {
  Graph& graph = model.graph;
  ValueInfo& output = graph.outputs[index];
  const auto source = std::ranges::find_if(
      graph.nodes, [&](const Node& node) { return std::ranges::count(node.outputs, output.name) > 0; });
  if (source == graph.nodes.end()) fail("output \"{}\" cannot be converted, as no node computes it", output.name);
  const std::string own = FreshNames(graph)(output.name + "/Cast");
  std::ranges::replace(source->outputs, output.name, own);
  rename_reads(graph, output.name, own);
  graph.nodes.push_back({own, "Cast", "", {own}, {output.name}, {{"to", static_cast<int64_t>(dtype)}}});
  output.dtype = dtype;
}

}  // namespace planish::onnx
