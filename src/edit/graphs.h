// Walking, naming and tidying a graph of ONNX nodes, with the graphs inside it.
#pragma once

#include <unordered_map>

#include "import/onnx/edit.h"

namespace planish::edit {

using onnx::Graph;
using onnx::Model;
using onnx::Node;
using onnx::ValueInfo;
using Names = std::vector<std::string>;
using Renames = std::unordered_map<std::string, std::string>;
using Attributes = decltype(Node::attributes);

inline bool is_op(const Node& node, std::string_view op) { return node.domain.empty() && node.op_type == op; }
bool is_among(std::string_view word, std::string_view words);  // Which are separated by spaces.

template <class T>
T attribute_or(const Node& node, std::string_view name, const T& fallback) {
  const auto entry = node.attributes.find(name);
  const T* value = entry == node.attributes.end() ? nullptr : std::get_if<T>(&entry->second);
  return value ? *value : fallback;
}
inline int64_t integer_or(const Node& node, std::string_view name, int64_t fallback) {
  return attribute_or(node, name, fallback);
}
const Graph* subgraph_of(const Node& node, std::string_view name);  // Null if there is none.
Constant integers(const Shape& values);                             // An int64 vector.

// Gives `change` a copy of each of the node's graphs, which then takes its place.
void change_subgraphs(Node& node, const std::function<void(Graph&)>& change);
Names tensors_of(const Graph& graph);  // Those that it defines itself.
int64_t count_nodes(const Graph& graph);

// Everywhere that they are defined, read or declared.
void rename_tensors(Graph& graph, const Renames& renames);
// Renames the tensors of inner graphs that have the name of any other.
void make_names_unique(Graph& graph);
// Sorts the nodes, tells apart those of one name, and drops the declarations of tensors that are gone.
void put_in_order(Graph& graph, bool is_main = true);
// That, once the nodes and weights that no output needs are gone.
void remove_unused(Graph& graph, bool is_main = true);

// To end a message with: `. The nearest: "a", "b"`.
std::string nearest(const std::string& name, const Names& known);
// Fails with the nearest of `known`, unless the name is one of them. `kind` is such as "tensor".
void require_name(const std::string& name, const Names& known, std::string_view kind);

}  // namespace planish::edit
