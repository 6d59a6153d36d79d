#include "import/onnx/registry.h"

#include <algorithm>
#include <unordered_map>

#include "base/log.h"
#include "import/onnx/graph_error.h"
#include "import/onnx/padded.h"
#include "import/onnx/plugins.h"

namespace planish::onnx {
namespace {

constexpr int64_t kNewestOpset = 27;

struct Family {
  std::string_view title;
  Operators (*operators)();
};

constexpr Family kFamilies[] = {
    {"Arithmetic and logic", math_operators},
    {"Activations", activation_operators},
    {"Convolution", convolution_operators},
    {"Pooling", pooling_operators},
    {"Matrices", matrix_operators},
    {"Normalisation", normalization_operators},
    {"Attention", attention_operators},
    {"Fused transformer layers", transformer_operators},
    {"Recurrent", recurrent_operators},
    {"Reductions", reduction_operators},
    {"Constants and shapes", generator_operators},
    {"Layout", layout_operators},
    {"Indexing", index_operators},
    {"Sorting and selection", selection_operators},
    {"Resizing", resize_operators},
    {"Sampling", sampling_operators},
    {"Detection", detection_operators},
    {"Around a detector", pipeline_operators},
    {"Quantisation", quantization_operators},
    {"Signals", signal_operators},
    {"Losses", loss_operators},
    {"Text", text_operators},
    {"Control flow", control_flow_operators},
    {"Sequences and optionals", sequence_operators},
};

std::string full_name(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

const Rule* find_rule(const Node& node) {
  static const std::unordered_map<std::string_view, Rule> rules = [] {
    std::unordered_map<std::string_view, Rule> all;
    for (const Family& family : kFamilies)
      for (const Operator& op : family.operators()) PLANISH_ASSERT(all.emplace(op.name, op.rule).second);
    for (auto& [name, rule] : all) rule.padded = padded_rule_for(name);
    return all;
  }();
  if (const Rule* plugin = plugin_rule(node)) return plugin;
  auto rule = rules.find(full_name(node));
  if (rule == rules.end()) rule = rules.find("*." + node.op_type);
  return rule == rules.end() ? nullptr : &rule->second;
}

void collect_unsupported(const Graph& graph, std::map<std::string, std::vector<const Node*>>& found) {
  for (const Node* node : live_nodes(graph)) {
    if (!find_rule(*node)) found[full_name(*node)].push_back(node);
    for (const Graph* subgraph : subgraphs_of(*node)) collect_unsupported(*subgraph, found);
  }
}

}  // namespace

bool is_supported(const Node& node) { return find_rule(node) != nullptr; }

Rule rule_for(const Node& node) {
  const Rule* rule = find_rule(node);
  if (!rule) fail("node \"{}\": Planish lacks the operator {}", node.name, full_name(node));
  return *rule;
}

void require_supported(const Model& model) {
  std::map<std::string, std::vector<const Node*>> unsupported;
  collect_unsupported(model.graph, unsupported);
  std::string list;
  for (const auto& [name, nodes] : unsupported) {
    list += fmt::format("\n  {}: {}", name, nodes.size() == 1 ? "node" : fmt::format("{} nodes,", nodes.size()));
    for (const Node* node : nodes) list += fmt::format(" \"{}\"", node->name);
  }
  if (!list.empty())
    throw GraphError(fmt::format(
        "the model has operators that Planish lacks:{}\nExport it with standard operators in their place "
        "(docs/operators.md lists them), or load a library that has them with --plugin FILE (docs/plugins.md).",
        list));
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second > kNewestOpset)
    notice(fmt::format("the model has opset {}; Planish gives its operators the meaning they have in opset {}",
                       opset->second, kNewestOpset));
}

std::string support_table() {
  std::string families = "| Family | Operators |\n|---|---|\n";
  std::string notes = "\n| Operator | Note |\n|---|---|\n";
  for (const Family& family : kFamilies) {
    Operators operators = family.operators();
    std::sort(operators.begin(), operators.end(), [](const Operator& a, const Operator& b) { return a.name < b.name; });
    std::string names;
    for (const Operator& op : operators) {
      const std::string_view name = op.name.substr(op.name.starts_with("*.") ? 2 : 0);
      names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
      if (!op.note.empty()) notes += fmt::format("| {} | {} |\n", name, op.note);
    }
    families += fmt::format("| {} | {} |\n", family.title, names);
  }
  return families + notes;
}

}  // namespace planish::onnx
