#include "passes/rewrite.h"

#include <algorithm>

#include "ir/ops/plugin.h"

namespace planish {
namespace {

void add_new(std::vector<std::string>& names, const std::vector<std::string>& more) {
  constexpr size_t kMostOrigins = 128;  // Beyond what anyone reads; without a bound, a long chain is quadratic.
  names.reserve(std::min(kMostOrigins, names.size() + more.size()));
  for (const std::string& name : more)
    if (names.size() < kMostOrigins && std::find(names.begin(), names.end(), name) == names.end())
      names.push_back(name);
}

// A rewrite can leave a node nothing but constants to read. Rules need not expect that.
bool fold_if_constant(Graph& graph, const Node& node) {
  if (!has_reference(node.op)) return false;
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), [](const Value* x) { return x->constant.has_value(); }))
    return false;
  const std::vector<Value*> folded = graph.add_node(node.op, node.inputs);
  for (size_t i = 0; i < folded.size(); ++i) graph.replace(node.outputs[i], folded[i]);
  return true;
}

}  // namespace

Graph& Patch::graph() {
  if (!started_) {
    std::vector<std::string> origins = origins_;
    add_new(origins, root_.origins);
    graph_.set_origin(std::move(origins), root_.position);
    started_ = true;
  }
  return graph_;
}

void Patch::absorb(const Node& node) {
  add_new(origins_, node.origins);
  started_ = false;
}

void apply_rules(Graph& graph, std::span<const Rule> rules, Rewrites& rewrites) {
  for (bool changed = true; changed;) {
    changed = false;
    for (Node* node : graph.sorted_nodes()) {
      if (node->erased || fold_if_constant(graph, *node)) continue;
      for (const Rule& rule : rules) {
        if (rewrites.exhausted() || node->erased || node->outputs.size() != 1) break;
        Patch patch(graph, *node);
        if (Value* replacement = rule.apply(patch, *node)) {
          graph.replace(node->output(), replacement);
          changed = true;
          rewrites.add(rule.name, *node);
        }
      }
    }
  }
}

}  // namespace planish
