#include "import/onnx/model.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "import/onnx/graph_error.h"

namespace planish::onnx {
namespace {

constexpr int kGiven = -1;  // An input, an initializer or a capture.
using Sources = std::unordered_map<std::string_view, int>;

[[noreturn]] void refuse(const Graph& graph, std::vector<int> nodes, const std::string& message) {
  GraphError error(message);
  error.graph = std::make_shared<const Graph>(graph);
  error.nodes = std::move(nodes);
  throw std::move(error);
}

Sources sources_in(const Graph& graph) {
  Sources sources;
  for (const auto& initializer : graph.initializers) sources[initializer.first] = kGiven;
  for (const ValueInfo& input : graph.inputs)
    if (!sources.emplace(input.name, kGiven).second) fail("the graph has two inputs named \"{}\"", input.name);
  for (int i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      if (name.empty() || sources.emplace(name, i).second) continue;
      const int other = sources[name];
      refuse(graph, other == kGiven ? std::vector{i} : std::vector{i, other},
             fmt::format(
                 "the tensor \"{}\" has two sources, node \"{}\" and {}: give one of them another name", name,
                 graph.nodes[i].name,
                 other == kGiven ? "an input or initializer" : fmt::format("node \"{}\"", graph.nodes[other].name)));
    }
  }
  return sources;
}

}  // namespace

std::vector<const Graph*> subgraphs_of(const Node& node) {
  std::vector<const Graph*> graphs;
  for (const auto& attribute : node.attributes)
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute.second))
      graphs.push_back(graph->get());
  return graphs;
}

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const std::string& op = node.op_type;
    return op == "DequantizeLinear" || op.starts_with("QLinear") || op == "QGemm" ||
           std::ranges::any_of(subgraphs_of(node), [](const Graph* body) { return is_quantized(*body); });
  });
}

std::vector<std::string_view> reads_of(const Node& node) {
  std::vector<std::string_view> names;
  for (const std::string& name : node.inputs)
    if (!name.empty()) names.emplace_back(name);
  for (const Graph* graph : subgraphs_of(node))
    names.insert(names.end(), graph->captures.begin(), graph->captures.end());
  return names;
}

std::vector<const Node*> live_nodes(const Graph& graph) {
  std::unordered_set<std::string_view> needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::vector<const Node*> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    live.push_back(&*node);
    for (const std::string_view name : reads_of(*node)) needed.insert(name);
  }
  std::reverse(live.begin(), live.end());
  return live;
}

void sort_nodes(Graph& graph, bool is_main) {
  Sources sources = sources_in(graph);
  graph.captures.clear();
  const auto source_of = [&](std::string_view name, const Node* reader) {
    const auto [entry, is_new] = sources.emplace(name, kGiven);
    if (is_new && is_main)
      refuse(graph, reader ? std::vector{static_cast<int>(reader - graph.nodes.data())} : std::vector<int>(),
             fmt::format(
                 "{} \"{}\", which is not an input, an initializer or the output of any node: export the model again",
                 reader ? fmt::format("node \"{}\" ({}) reads", reader->name, reader->op_type) : "the graph returns",
                 name));
    if (is_new) graph.captures.emplace_back(name);
    return entry->second;
  };

  enum class Mark { kNew, kOpen, kPlaced };
  struct Visit {
    int node;
    std::vector<std::string_view> reads;
    size_t next = 0;
  };
  std::vector<Mark> marks(graph.nodes.size(), Mark::kNew);
  std::vector<int> order;
  std::vector<Visit> stack;  // Chains are too long for recursion.
  const auto open = [&](int node) {
    if (marks[node] != Mark::kNew) return;
    marks[node] = Mark::kOpen;
    stack.push_back({node, reads_of(graph.nodes[node])});
  };
  for (int root = 0; root < graph.nodes.size(); ++root) {
    for (open(root); !stack.empty();) {
      Visit& visit = stack.back();
      if (visit.next == visit.reads.size()) {
        marks[visit.node] = Mark::kPlaced;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const Node& node = graph.nodes[visit.node];
      const std::string_view name = visit.reads[visit.next++];
      const int source = source_of(name, &node);
      if (source == kGiven) continue;
      if (marks[source] == Mark::kOpen) {
        std::vector<int> cycle;
        for (; cycle.empty() || cycle.back() != source; stack.pop_back()) cycle.push_back(stack.back().node);
        refuse(graph, cycle,
               fmt::format("the graph has a cycle: node \"{}\" reads \"{}\", which is computed from its own output",
                           node.name, name));
      }
      open(source);
    }
  }
  for (const ValueInfo& output : graph.outputs) source_of(output.name, nullptr);

  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const int node : order) sorted.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(sorted);
}

}  // namespace planish::onnx
