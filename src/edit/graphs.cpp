#include "edit/graphs.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "base/text_file.h"

namespace planish::edit {
namespace {

using NameSet = std::unordered_set<std::string>;

void make_unique(Graph& graph, NameSet& seen, onnx::FreshNames& fresh) {
  Renames renames;
  for (const std::string& name : tensors_of(graph))
    if (!seen.insert(name).second) renames[name] = fresh(name);
  if (!renames.empty()) rename_tensors(graph, renames);
  for (Node& node : graph.nodes) change_subgraphs(node, [&](Graph& inner) { make_unique(inner, seen, fresh); });
}

// Edits to turn `wanted` into some part of `name`, then into all of it: exporters' names are long, and people type
// the end or the middle of one.
std::pair<size_t, size_t> distance(std::string_view wanted, std::string_view name) {
  const auto edits = [&](bool any_part) {
    std::vector<size_t> row(name.size() + 1);
    if (!any_part) std::iota(row.begin(), row.end(), 0);
    for (const char letter : wanted) {
      size_t diagonal = row[0]++;
      for (size_t k = 1; k < row.size(); ++k)
        diagonal = std::exchange(row[k], std::min({row[k] + 1, row[k - 1] + 1, diagonal + (letter != name[k - 1])}));
    }
    return any_part ? std::ranges::min(row) : row.back();
  };
  return {edits(true), edits(false)};
}

}  // namespace

bool is_among(std::string_view word, std::string_view words) {
  for (size_t at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1))
    if ((at == 0 || words[at - 1] == ' ') && (at + word.size() == words.size() || words[at + word.size()] == ' '))
      return true;
  return false;
}

const Graph* subgraph_of(const Node& node, std::string_view name) {
  return attribute_or<std::shared_ptr<const Graph>>(node, name, nullptr).get();
}

Constant integers(const Shape& values) {
  return Constant(Tensor::from_integers({DType::kInt64, {std::ssize(values)}}, values));
}

void change_subgraphs(Node& node, const std::function<void(Graph&)>& change) {
  for (auto& attribute : node.attributes) {
    auto* inner = std::get_if<std::shared_ptr<const Graph>>(&attribute.second);
    if (!inner) continue;
    const auto copy = std::make_shared<Graph>(**inner);
    change(*copy);
    *inner = copy;
  }
}

Names tensors_of(const Graph& graph) {
  Names names;
  for (const ValueInfo& input : graph.inputs) names.push_back(input.name);
  for (const auto& initializer : graph.initializers) names.push_back(initializer.first);
  for (const Node& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

int64_t count_nodes(const Graph& graph) {
  int64_t count = std::ssize(graph.nodes);
  for (const Node& node : graph.nodes)
    for (const Graph* inner : subgraphs_of(node)) count += count_nodes(*inner);
  return count;
}

void rename_tensors(Graph& graph, const Renames& renames) {
  const auto rename = [&](std::string& name) {
    if (const auto found = renames.find(name); found != renames.end()) name = found->second;
  };
  for (auto* list : {&graph.inputs, &graph.outputs, &graph.values, &graph.overridable})
    for (ValueInfo& info : *list) rename(info.name);
  for (auto& initializer : graph.initializers) rename(initializer.first);
  for (auto& [name, notes] : std::exchange(graph.verbatim_initializers, {}))
    graph.verbatim_initializers[renames.contains(name) ? renames.at(name) : name] = notes;
  std::ranges::for_each(graph.captures, rename);
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    change_subgraphs(node, [&](Graph& inner) {
      Renames captured;
      for (const std::string& name : inner.captures)
        if (renames.contains(name)) captured[name] = renames.at(name);
      if (!captured.empty()) rename_tensors(inner, captured);
    });
  }
}

void make_names_unique(Graph& graph) {
  NameSet seen;
  onnx::FreshNames fresh(graph);
  make_unique(graph, seen, fresh);
}

void put_in_order(Graph& graph, bool is_main) {
  NameSet node_names;
  for (Node& node : graph.nodes) {
    change_subgraphs(node, [](Graph& inner) { put_in_order(inner, false); });
    while (!node_names.insert(node.name).second) node.name += '_';
  }
  sort_nodes(graph, is_main);
  const Names tensors = tensors_of(graph);
  NameSet declarable(tensors.begin(), tensors.end());
  NameSet weights;
  for (const auto& initializer : graph.initializers) weights.insert(initializer.first);
  for (const auto* list : {&graph.inputs, &graph.outputs})
    for (const ValueInfo& info : *list) declarable.erase(info.name);
  std::erase_if(graph.values, [&](const ValueInfo& info) { return declarable.erase(info.name) == 0; });
  std::erase_if(graph.overridable, [&](const ValueInfo& info) { return !weights.contains(info.name); });
}

void remove_unused(Graph& graph, bool is_main) {
  for (Node& node : graph.nodes) change_subgraphs(node, [](Graph& inner) { remove_unused(inner, false); });
  std::vector<Node> live;
  NameSet needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  for (const Node* node : live_nodes(graph))
    for (const std::string_view name : reads_of(live.emplace_back(*node))) needed.emplace(name);
  graph.nodes = std::move(live);
  std::erase_if(graph.initializers, [&](const auto& initializer) { return !needed.contains(initializer.first); });
  put_in_order(graph, is_main);
}

std::string nearest(const std::string& name, const Names& known) {
  constexpr size_t kListed = 3;
  constexpr size_t kLongest = 200;
  std::set<std::pair<std::pair<size_t, size_t>, std::string_view>> ranked;
  for (const std::string& other : known)
    ranked.emplace(distance(lower_case(name.substr(0, kLongest)), lower_case(other)), other);
  std::string text;
  size_t listed = 0;
  for (auto other = ranked.begin(); other != ranked.end() && listed < kListed; ++other)
    text += fmt::format("{} \"{}\"", listed++ == 0 ? ". The nearest:" : ",", other->second);
  return text;
}

void require_name(const std::string& name, const Names& known, std::string_view kind) {
  if (std::ranges::count(known, name) == 0) fail("the model has no {} \"{}\"{}", kind, name, nearest(name, known));
}

}  // namespace planish::edit
