// The rewrites that hold for every target.
#pragma once

#include <limits>
#include <set>

#include "passes/quantization.h"

namespace planish {

// Counts rewrites and stops them at a limit, so that a wrong answer can be bisected to one.
struct Rewrites {
  int64_t limit = std::numeric_limits<int64_t>::max();
  int64_t count = 0;
  std::set<std::string_view> rules;
  std::string_view last_rule;
  std::vector<std::string> last_nodes;  // The user's. Only for the rewrite that reached the limit.

  bool exhausted() const { return count >= limit; }
  void add(std::string_view rule, const Node& node) {
    rules.insert(last_rule = rule);
    if (++count == limit) last_nodes = node.origins;
  }
};

void optimize(Graph& graph, Rewrites& rewrites, const Quantization& quantization = {});
void optimize(Graph& graph, const Quantization& quantization = {});

}  // namespace planish
