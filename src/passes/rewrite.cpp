#include "passes/rewrite.h"

#include <algorithm>

namespace planish {
namespace {

void add_new(std::vector<std::string>& names, const std::vector<std::string>& more) {
  for (const std::string& name : more)
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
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

void apply_rules(Graph& graph, std::span<const Rule> rules, int64_t& budget) {
  for (bool changed = true; changed;) {
    changed = false;
    for (Node* node : graph.sorted_nodes()) {
      for (const Rule& rule : rules) {
        if (budget <= 0 || node->erased || node->outputs.size() != 1) break;
        Patch patch(graph, *node);
        if (Value* replacement = rule.apply(patch, *node)) {
          graph.replace(node->output(), replacement);
          changed = true;
          --budget;
        }
      }
    }
  }
}

}  // namespace planish
