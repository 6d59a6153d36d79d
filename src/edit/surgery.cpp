#include "edit/surgery.h"

#include <algorithm>
#include <unordered_set>

#include "edit/facts.h"
#include "edit/signatures.h"
#include "edit/trial.h"

namespace planish::edit {
namespace {

void import_op(Model& model, Node& node) { conform(node, model.opsets.emplace(node.domain, 1).first->second); }

void require_tensor(const Graph& graph, const std::string& name) { require_name(name, tensors_of(graph), "tensor"); }

Node& node_named(Graph& graph, const std::string& name) {
  Names names;
  for (const Node& node : graph.nodes) names.push_back(node.name);
  require_name(name, names, "node");
  if (std::ranges::count(names, name) > 1)
    fail("several nodes are named \"{}\": use --replace, with its outputs", name);
  return *std::ranges::find(graph.nodes, name, &Node::name);
}

template <class List>
auto* find_named(List& list, const std::string& name) {
  const auto found = std::ranges::find(list, name, &ValueInfo::name);
  return found == list.end() ? nullptr : &*found;
}

// Gives the tensor another name where it is defined, but not where it is read. Returns that name.
std::string detach(Graph& graph, const std::string& name, onnx::FreshNames& fresh) {
  std::string old = fresh(name + "/replaced");
  for (Node& node : graph.nodes) std::ranges::replace(node.outputs, name, old);
  for (auto& initializer : graph.initializers)
    if (initializer.first == name) initializer.first = old;
  return old;
}

// The name of an axis stays, unless it says that the axis is as long as one of an input.
void forget_extents(ValueInfo& info, const std::vector<ValueInfo>& inputs) {
  if (!info.shape) return;
  for (onnx::Dimension& axis : *info.shape) {
    axis.extent = -1;
    for (const ValueInfo& input : inputs)
      if (input.shape && std::ranges::count(*input.shape, axis.symbol, &onnx::Dimension::symbol) > 0)
        axis.symbol.clear();
  }
}

// ONNX Runtime needs the shapes of a loop's counter and condition, and no edit changes those.
void forget_shapes_inside(Node& node) {
  const size_t kept = is_op(node, "Loop") ? 2 : 0;
  change_subgraphs(node, [&](Graph& inner) {
    for (size_t i = kept; i < inner.inputs.size(); ++i) inner.inputs[i].shape.reset();
    for (size_t i = kept / 2; i < inner.outputs.size(); ++i) inner.outputs[i].shape.reset();
    inner.values.clear();
    std::ranges::for_each(inner.nodes, forget_shapes_inside);
  });
}

ValueInfo declaration_of(const Graph& graph, const std::string& name) {
  for (const auto* list : {&graph.inputs, &graph.outputs, &graph.values})
    if (const ValueInfo* info = find_named(*list, name)) return *info;
  return {name};
}

// What is proved, else what is declared, else the type and rank that a run shows.
ValueInfo input_for(const Model& model, const Facts& facts, const std::string& name, int threads) {
  ValueInfo info = declaration_of(model.graph, name);
  if (info.shape && facts[name].shape)
    for (onnx::Dimension& axis : *info.shape) axis.extent = -1;
  declare(facts, info);
  if (info.dtype && info.shape) return info;
  try {
    Model front = model;
    front.graph.outputs = {{name}};
    Trial trial(front, threads);
    const Tensor value = trial.run(Trial::inputs(trial.samples()[0], 0))[0];
    info.dtype = value.dtype();
    info.shape.emplace(value.rank());
  } catch (const Error& error) {
    if (!info.dtype)
      fail(
          "the type of \"{0}\" is not known: give it, as in --declare '{0}:float32[batch,64]'. To find it by a run "
          "failed: {1}",
          name, error.what());
  }
  return info;
}

bool is_read(const Graph& graph, const std::string& name) {
  return find_named(graph.outputs, name) || std::ranges::any_of(graph.nodes, [&](const Node& node) {
           return std::ranges::count(reads_of(node), name) > 0;
         });
}

}  // namespace

void forget_after(Graph& graph, const Names& tensors) {
  std::unordered_set<std::string_view> changed(tensors.begin(), tensors.end());
  for (Node& node : graph.nodes) {
    if (std::ranges::none_of(reads_of(node), [&](std::string_view name) { return changed.contains(name); })) continue;
    changed.insert(node.outputs.begin(), node.outputs.end());
    forget_shapes_inside(node);
  }
  for (ValueInfo& output : graph.outputs)
    if (changed.contains(output.name)) forget_extents(output, graph.inputs);
  for (ValueInfo& value : graph.values)
    if (changed.contains(value.name)) value = {.name = value.name, .verbatim = value.verbatim};
}

size_t input_named(const Model& model, const std::string& name) {
  Names names;
  for (const ValueInfo& input : model.graph.inputs) names.push_back(input.name);
  if (name.empty() && names.size() == 1) return 0;
  require_name(name, names, "input");
  return std::ranges::find(names, name) - names.begin();
}

void add_node(Model& model, NodeText text) {
  Graph& graph = model.graph;
  Node& node = text.node;
  import_op(model, node);
  const Names known = tensors_of(graph);
  for (const std::string& name : node.inputs)
    if (!name.empty()) require_name(name, known, "tensor");
  if (node.outputs.empty() || node.outputs[0].empty())
    fail("the new {} needs a name for its first output", node.op_type);
  onnx::FreshNames fresh(graph);
  for (const std::string& name : node.outputs) {
    if (find_named(graph.inputs, name))
      fail("\"{}\" is an input, so no node can compute it: give the result another name", name);
    if (std::ranges::count(known, name) > 0)
      std::ranges::replace(node.inputs, name, detach(graph, name, fresh));
    else if (!name.empty() && fresh(name) != name)
      fail("the name \"{}\" is taken, by another output of the node or inside a subgraph", name);
  }
  for (const auto& [position, constant] : text.constants)
    node.inputs[position] = graph.initializers.emplace_back(fresh(node.outputs[0] + "/constant"), constant).first;
  node.name = node.op_type + "_" + node.outputs[0];
  graph.nodes.push_back(node);
  put_in_order(graph);
  forget_after(graph, node.outputs);
}

void replace_op(Model& model, const std::string& name, const Node& op) {
  Node& node = node_named(model.graph, name);
  node = {node.name, op.op_type, op.domain, node.inputs, node.outputs, op.attributes, "", node.unnamed};
  import_op(model, node);
  forget_after(model.graph, node.outputs);
}

void bypass(Model& model, const std::string& name) {
  Graph& graph = model.graph;
  Node& node = node_named(graph, name);
  if (node.inputs.empty() || node.inputs[0].empty() || node.outputs.empty())
    fail("node \"{}\" cannot be removed, as it has no input to take the place of its output", name);
  for (const std::string& other : std::span(node.outputs).subspan(1))
    if (is_read(graph, other)) fail("node \"{}\" cannot be removed, as its output \"{}\" is read too", name, other);
  const std::string source = node.inputs[0], result = node.outputs[0];
  node = {node.name, "Identity", "", {source}, {result}, {}, "", node.unnamed};
  forget_after(graph, {result});
  if (find_named(graph.outputs, result)) return;  // It must keep its name.
  graph.nodes.erase(graph.nodes.begin() + (&node - graph.nodes.data()));
  std::erase_if(graph.values, [&](const ValueInfo& value) { return value.name == result; });
  make_names_unique(graph);
  rename_tensors(graph, {{result, source}});
}

void set_weight(Model& model, const std::string& name, const Constant& value) {
  Graph& graph = model.graph;
  if (name.empty()) fail("a weight needs a name");
  const auto weight = std::ranges::find(graph.initializers, name, &std::pair<std::string, Constant>::first);
  const bool is_new = weight == graph.initializers.end();
  if (is_new || weight->second.type() != value.type())
    std::erase_if(graph.overridable, [&](const ValueInfo& input) { return input.name == name; });
  if (is_new) {
    onnx::FreshNames fresh(graph);
    detach(graph, name, fresh);
    std::erase_if(graph.inputs, [&](const ValueInfo& input) { return input.name == name; });
    graph.initializers.emplace_back(name, value);
    make_names_unique(graph);
  } else {
    weight->second = value;
  }
  forget_after(graph, {name});
}

void rename(Model& model, const Renames& renames) {
  Graph& graph = model.graph;
  onnx::FreshNames fresh(graph);
  std::set<std::string> given;
  for (const auto& [from, to] : renames) {
    require_tensor(graph, from);
    if (to.empty() || !given.insert(to).second || (!renames.contains(to) && fresh(to) != to))
      fail("\"{}\" cannot be renamed to \"{}\", which is {}", from, to, to.empty() ? "empty" : "another tensor's name");
  }
  rename_tensors(graph, renames);
}

void cut(Model& model, const Names& inputs, const Names& outputs, int threads) {
  Graph& graph = model.graph;
  for (const Names* names : {&inputs, &outputs}) {
    for (const std::string& name : *names) {
      require_tensor(graph, name);
      if (std::ranges::count(*names, name) > 1) fail("the cut names \"{}\" twice", name);
    }
  }
  std::vector<ValueInfo> new_inputs, new_outputs;
  if (!inputs.empty()) {
    const Facts facts = Facts::of_all(model);
    for (const std::string& name : inputs) new_inputs.push_back(input_for(model, facts, name, threads));
  }
  for (const std::string& name : outputs) new_outputs.push_back(declaration_of(graph, name));
  if (!outputs.empty()) {
    graph.outputs = new_outputs;
    model.metadata.erase("planish.head");
  }
  onnx::FreshNames fresh(graph);
  for (const ValueInfo& input : new_inputs) {
    detach(graph, input.name, fresh);
    if (!find_named(graph.inputs, input.name)) graph.inputs.push_back(input);
  }
  remove_unused(graph);
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return !is_read(graph, input.name); });
  if (inputs.empty()) return;
  for (const ValueInfo& input : graph.inputs)
    if (!find_named(new_inputs, input.name))
      fail(
          "the outputs also depend on the input \"{}\", by a path that the cut does not cross. Name it as an input "
          "too, or a tensor on that path",
          input.name);
  for (const std::string& name : inputs)
    if (!find_named(graph.inputs, name)) fail("no output depends on \"{}\": leave it out of the cut", name);
  graph.inputs = new_inputs;
}

void expose(Model& model, const std::string& tensor) {
  Graph& graph = model.graph;
  require_tensor(graph, tensor);
  if (!find_named(graph.outputs, tensor)) graph.outputs.push_back(declaration_of(graph, tensor));
}

void declare_type(Model& model, const std::string& tensor, const ValueInfo& type) {
  Graph& graph = model.graph;
  require_tensor(graph, tensor);
  ValueInfo* info = nullptr;
  for (auto* list : {&graph.values, &graph.outputs, &graph.inputs})
    if (ValueInfo* found = find_named(*list, tensor)) info = found;
  if (!info) info = &graph.values.emplace_back(ValueInfo{tensor});
  const auto narrows = [](const onnx::Dimension& from, const onnx::Dimension& to) {
    return from.extent < 0 || from.extent == to.extent;
  };
  const bool still_holds = (!type.dtype || type.dtype == info->dtype) &&
                           (!type.shape || !info->shape || std::ranges::equal(*info->shape, *type.shape, narrows));
  if (!still_holds && find_named(graph.inputs, tensor)) forget_after(graph, {tensor});
  if (type.dtype) info->dtype = type.dtype;
  if (type.shape) info->shape = type.shape;
}

void convert_input(Model& model, size_t index, const onnx::InputConversion& conversion) {
  Graph& graph = model.graph;
  ValueInfo& input = graph.inputs[index];
  const DType own = input.dtype.value();
  if (is_float(own) || !is_float(conversion.dtype)) return onnx::convert_input(model, index, conversion);

  // A model that only makes floats of its integers can take floats as they are. Any other gets them truncated.
  const auto takes_floats = [&](const Node& node) {
    return std::ranges::count(reads_of(node), input.name) == 0 ||
           (is_op(node, "Cast") && integer_or(node, "to", 0) == static_cast<int64_t>(DType::kFloat32));
  };
  if (find_named(graph.outputs, input.name))
    fail("input \"{}\" cannot be converted, as it is also an output", input.name);
  if (!std::ranges::all_of(graph.nodes, takes_floats)) {
    const std::string name = input.name, cast = onnx::FreshNames(graph)(name + "/Cast");
    rename_tensors(graph, {{name, cast}});
    input.name = name;
    graph.nodes.insert(graph.nodes.begin(), {cast, "Cast", "", {name}, {cast}, {{"to", static_cast<int64_t>(own)}}});
  }
  input.dtype = conversion.dtype;
  if (!conversion.mean.empty() || !conversion.scale.empty()) return onnx::convert_input(model, index, conversion);
  if (input.shape && input.shape->size() == 4) model.metadata.insert({{"planish.mean", "0"}, {"planish.scale", "1"}});
}

}  // namespace planish::edit
