// Rewrite rules, and the driver that applies them.
#pragma once

#include "passes/optimize.h"

namespace planish {

// What a rule builds its result with. A rule decides first, and adds nodes (constants aside) only once it will succeed.
class Patch {
 public:
  Patch(Graph& graph, const Node& root) : graph_(graph), root_(root) {}

  // The nodes added through this stand for the root, and for those absorbed so far.
  Graph& graph();
  Value* add(const Op& op, std::vector<Value*> inputs) { return graph().add(op, std::move(inputs)); }
  void absorb(const Node& node);

 private:
  Graph& graph_;
  const Node& root_;
  std::vector<std::string> origins_;
  bool started_ = false;
};

struct Rule {
  std::string_view name;
  // Returns what replaces the node's only output, or null.
  Value* (*apply)(Patch& patch, Node& node);
};

// Applies the rules until none fits, or until the limit of rewrites.
void apply_rules(Graph& graph, std::span<const Rule> rules, Rewrites& rewrites);

}  // namespace planish
