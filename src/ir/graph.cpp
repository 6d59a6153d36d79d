#include "ir/graph.h"

#include <algorithm>

#include "ir/ops/plugin.h"

namespace planish {

bool Value::read_only_by(const Node* node) const {
  return !is_output && std::all_of(users.begin(), users.end(), [&](const Node* user) { return user == node; });
}

Value* Graph::add_value(TensorType type) {
  element_count(type.shape);  // Refuses a shape past the limit, wherever it comes from.
  return &values_.emplace_back(Value{.type = std::move(type), .id = value_count()});
}

Value* Graph::add_input(std::string name, TensorType type) {
  Value* value = inputs_.emplace_back(add_value(std::move(type)));
  value->name = std::move(name);
  return value;
}

Value* Graph::add_constant(Constant constant) {
  Value* value = add_value(constant.type());
  value->constant = std::move(constant);
  return value;
}

std::vector<Value*> Graph::add_node(const Op& op, std::vector<Value*> inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Value* input : inputs) types.push_back(input->type);
  types = op.infer(types);

  std::vector<Value*> outputs;
  if (std::ranges::all_of(inputs, [](const Value* input) { return input->constant.has_value(); }) &&
      has_reference(op)) {
    std::vector<Constant> constants;
    for (const Value* input : inputs) constants.push_back(*input->constant);
    for (size_t i = 0; i < types.size(); ++i)
      outputs.push_back(add_constant(Constant::derived(types[i], op.text() + std::to_string(i), constants,
                                                       [op, i](Tensors sources) { return op.evaluate(sources)[i]; })));
    return outputs;
  }
  for (TensorType& type : types) outputs.push_back(add_value(std::move(type)));
  Node& node = nodes_.emplace_back(Node{op, std::move(inputs), outputs, origins_, position_});
  for (Value* input : node.inputs) input->users.push_back(&node);
  for (Value* output : outputs) output->producer = &node;
  return outputs;
}

void Graph::add_output(Value* value) {
  value->is_output = true;
  outputs_.push_back(value);
}

void Graph::set_origin(std::vector<std::string> origins, int position) {
  origins_ = std::move(origins);
  position_ = position;
}

std::vector<Node*> Graph::sorted_nodes() const {
  std::vector<Node*> wanted;
  for (Node& node : nodes_)
    if (!node.erased) wanted.push_back(&node);
  std::stable_sort(wanted.begin(), wanted.end(),
                   [](const Node* a, const Node* b) { return a->position < b->position; });

  std::vector<Node*> sorted;
  std::vector<bool> seen(values_.size());  // By a node's first output.
  const auto is_new = [&](const Node* node) {
    const bool known = seen[node->output()->id];
    seen[node->output()->id] = true;
    return !known;
  };
  std::vector<std::pair<Node*, size_t>> stack;  // A node and its next input; chains are too long for recursion.
  for (Node* root : wanted) {
    if (is_new(root)) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      Node* node = stack.back().first;
      if (const size_t next = stack.back().second++; next == node->inputs.size()) {
        sorted.push_back(node);
        stack.pop_back();
      } else if (Node* producer = node->inputs[next]->producer; producer && is_new(producer)) {
        stack.emplace_back(producer, 0);
      }
    }
  }
  return sorted;
}

void Graph::replace(Value* from, Value* to) {
  PLANISH_ASSERT(from != to && from->type == to->type);
  for (Node* user : from->users) {
    *std::find(user->inputs.begin(), user->inputs.end(), from) = to;
    to->users.push_back(user);
  }
  from->users.clear();
  if (from->is_output) {
    std::replace(outputs_.begin(), outputs_.end(), from, to);
    from->is_output = false;
    to->is_output = true;
  }
  if (to->name.empty()) to->name = from->name;
  erase_if_unused(from->producer);
}

void Graph::erase_if_unused(Node* node) {
  std::vector<Node*> pending = {node};
  while (!pending.empty()) {
    node = pending.back();
    pending.pop_back();
    if (!node || node->erased) continue;
    const auto used = [](const Value* value) { return value->is_output || !value->users.empty(); };
    if (std::any_of(node->outputs.begin(), node->outputs.end(), used)) continue;
    node->erased = true;
    for (Value* input : node->inputs) {
      std::erase(input->users, node);
      pending.push_back(input->producer);
    }
  }
}

void Graph::erase_unused() {
  for (Node& node : nodes_) erase_if_unused(&node);
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Node* node : graph.sorted_nodes()) {
    for (const Value* output : node->outputs) text += fmt::format("%{}:{} ", output->id, to_string(output->type));
    text += "= " + node->op.text();
    for (const Value* input : node->inputs) text += fmt::format(" {}{}", input->constant ? '$' : '%', input->id);
    text += '\n';
  }
  return text;
}

std::vector<Tensor> interpret(const Graph& graph, Tensors inputs) {
  PLANISH_ASSERT(inputs.size() == graph.inputs().size());
  std::vector<Tensor> known(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs()[i]->id] = inputs[i];
  const auto tensors_of = [&](const std::vector<Value*>& values) {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const Value* value : values) tensors.push_back(value->constant ? value->constant->tensor() : known[value->id]);
    return tensors;
  };
  for (const Node* node : graph.sorted_nodes()) {
    const std::vector<Tensor> results = node->op.evaluate(tensors_of(node->inputs));
    for (size_t i = 0; i < results.size(); ++i) known[node->outputs[i]->id] = results[i];
  }
  return tensors_of(graph.outputs());
}

}  // namespace planish
