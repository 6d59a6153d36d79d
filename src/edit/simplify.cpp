#include "edit/simplify.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "edit/rewrites.h"
#include "import/onnx/writer.h"

namespace planish::edit {
namespace {

constexpr int kMostPasses = 32;
constexpr int64_t kMostGrowth = 1 << 20;  // Bytes that folding one node may add to the file.

// What the graphs of a model share during one pass.
struct Pass {
  Facts facts;
  onnx::FreshNames fresh;
  std::unordered_map<std::string, int> readers;  // Never too few.
  Renames aliases;                               // From a tensor that is gone to the one that is read instead.
  Renames wishes;                                // From a new constant to the name that it would rather have.
  bool changed = false;

  void count_readers(const Graph& graph) {
    for (const ValueInfo& output : graph.outputs) ++readers[output.name];
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.inputs) ++readers[name];
      for (const Graph* inner : subgraphs_of(node)) count_readers(*inner);
    }
  }
  const std::string& resolved(const std::string& name) const {
    const auto alias = aliases.find(name);
    return alias == aliases.end() ? name : alias->second;
  }
};

Node identity(const std::string& from, const std::string& to) {
  return {.name = "Identity_" + to, .op_type = "Identity", .inputs = {from}, .outputs = {to}, .unnamed = true};
}

// Goes through one graph's nodes in order, and keeps, replaces or drops each.
class Sweep : public Site {
 public:
  Sweep(Pass& pass, Graph& graph) : pass_(pass), graph_(graph), pending_(graph.nodes.begin(), graph.nodes.end()) {}

  void run() {
    while (!pending_.empty()) {
      Node node = std::move(pending_.front());
      pending_.pop_front();
      visit(std::move(node));
    }
    graph_.nodes.assign(kept_.begin(), kept_.end());
    restore_outputs();
  }

  const Facts& facts() const override { return pass_.facts; }
  const Node* producer(const std::string& tensor, std::string_view ops) const override {
    const auto found = producers_.find(tensor);
    const bool fits = found != producers_.end() && found->second->domain.empty();
    return fits && is_among(found->second->op_type, ops) ? found->second : nullptr;
  }
  bool has_one_reader(const std::string& tensor) const override { return pass_.readers[tensor] == 1; }
  std::string add_constant(const std::string& like, const Constant& constant) override {
    std::string name = pass_.fresh(like + "/folded");
    pass_.wishes[name] = pass_.wishes.contains(like) ? pass_.wishes[like] : like;
    pass_.facts.set(name, Fact::of(graph_.initializers.emplace_back(name, constant).second));
    return name;
  }

 private:
  void visit(Node node) {
    for (std::string& name : node.inputs) name = pass_.resolved(name);
    // An output that nothing reads may be left out, unless their number means something.
    if (is_op(node, "Dropout") && node.outputs.size() == 2 && pass_.readers[node.outputs[1]] == 0)
      node.outputs.pop_back();
    if (is_op(node, "Identity") && node.inputs.size() == 1 && node.outputs.size() == 1) return forward(node);
    if (inline_branch(node)) return;
    change_subgraphs(node, [&](Graph& inner) {
      pass_.facts.enter(node, inner);
      Sweep(pass_, inner).run();
    });
    pass_.facts.add(node);
    if (fold(node) || repeats_another(node)) return;
    if (std::optional<Node> better = rewrite(*this, node)) {
      read(node, -1);
      read(*better, 1);
      pass_.changed = true;
      return pending_.push_front(*std::move(better));
    }
    const Node& kept = kept_.emplace_back(std::move(node));
    for (const std::string& name : kept.outputs) producers_[name] = &kept;
    if (is_pure(kept) && !kept.inputs.empty()) computed_[signature(kept)] = &kept;
  }

  void read(const Node& node, int times) {
    for (const std::string& name : node.inputs) pass_.readers[name] += times;
  }

  void alias(const std::string& name, const std::string& source) {
    pass_.aliases[name] = source;
    pass_.readers[source] += pass_.readers[name];
  }

  void forward(const Node& node) {
    read(node, -1);
    alias(node.outputs[0], node.inputs[0]);
    pass_.facts.set(node.outputs[0], pass_.facts[node.inputs[0]]);
    dropped_[node.outputs[0]] = node;
  }

  bool inline_branch(const Node& node) {
    const std::optional<Shape> condition = is_op(node, "If") ? pass_.facts.list(node, "", 0) : std::nullopt;
    if (!condition || condition->size() != 1) return false;
    const Graph* branch = subgraph_of(node, condition->front() != 0 ? "then_branch" : "else_branch");
    if (!branch || !branch->inputs.empty() || branch->outputs.size() != node.outputs.size()) return false;
    pass_.facts.enter(node, *branch);
    graph_.initializers.insert(graph_.initializers.end(), branch->initializers.begin(), branch->initializers.end());
    for (size_t i = 0; i < node.outputs.size(); ++i)
      if (!node.outputs[i].empty()) pending_.push_front(identity(branch->outputs[i].name, node.outputs[i]));
    pending_.insert(pending_.begin(), branch->nodes.begin(), branch->nodes.end());
    return pass_.changed = true;
  }

  bool fold(const Node& node) {
    int64_t growth = 0;
    for (const std::string& name : node.inputs)
      if (const Fact& fact = pass_.facts[name]; fact.value && has_one_reader(name))
        growth -= fact.value->type().bytes();
    for (const std::string& name : node.outputs) {
      if (!pass_.facts[name].value) return false;
      growth += pass_.facts[name].value->type().bytes();
    }
    const bool stored = is_op(node, "Constant");
    if (!stored && growth > kMostGrowth) return false;
    std::vector<Constant> values;
    try {
      for (const std::string& name : node.outputs)
        values.push_back(stored ? *pass_.facts[name].value : Constant(pass_.facts[name].value->tensor()));
    } catch (const Error&) {  // Such as an index out of range, in a branch that no run takes.
      return false;
    }
    for (size_t i = 0; i < values.size(); ++i)
      pass_.facts.set(node.outputs[i], Fact::of(graph_.initializers.emplace_back(node.outputs[i], values[i]).second));
    read(node, -1);
    pass_.changed |= !stored;
    return true;
  }

  // Equal for nodes that compute the same. Constants count by their contents.
  std::string signature(const Node& node) const {
    Model model;
    Node& bare = model.graph.nodes.emplace_back(Node{"", node.op_type, "", node.inputs, {}, node.attributes});
    for (std::string& name : bare.inputs)
      name = pass_.facts[name].value ? pass_.facts[name].value->id().hex() : fmt::format("&{}", name);
    for (const std::string& name : node.outputs) bare.outputs.emplace_back(name.empty() ? "" : "y");
    return onnx::write_model(model);
  }

  bool repeats_another(const Node& node) {
    const auto other = is_pure(node) ? computed_.find(signature(node)) : computed_.end();
    if (other == computed_.end()) return false;
    // The model must compute each of its outputs, and an Identity would be no gain.
    const auto is_output = [&](const std::string& name) {
      return std::ranges::count(graph_.outputs, name, &ValueInfo::name) > 0;
    };
    if (std::ranges::any_of(node.outputs, is_output)) return false;
    read(node, -1);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      if (!node.outputs[i].empty()) alias(node.outputs[i], other->second->outputs[i]);
    return pass_.changed = true;
  }

  // Each output keeps its name, and a node of this graph to compute it.
  void restore_outputs() {
    Renames renames;
    std::unordered_set<std::string> outputs;
    for (const ValueInfo& output : graph_.outputs) outputs.insert(output.name);
    for (ValueInfo& output : graph_.outputs) {
      const std::string source = pass_.resolved(output.name);
      const auto dropped = dropped_.find(output.name);
      if (dropped == dropped_.end()) {
        if (!restored_.contains(output.name)) output.name = source;  // It is one of an outer graph's.
      } else if (producers_.contains(source) && !outputs.contains(source) && !renames.contains(source)) {
        renames[source] = output.name;
      } else {
        graph_.nodes.push_back(dropped->second);
      }
      if (dropped != dropped_.end()) dropped_.erase(dropped);
      restored_.insert(output.name);
    }
    rename_tensors(graph_, renames);
    for (const auto& [from, to] : renames) pass_.facts.set(to, pass_.facts[from]);
    for (const ValueInfo& output : graph_.outputs) {
      const auto constant =
          std::ranges::find(graph_.initializers, output.name, &std::pair<std::string, Constant>::first);
      if (constant == graph_.initializers.end()) continue;
      if (pass_.facts.opset() < 9 && !is_float(constant->second.type().dtype)) continue;  // Constant had only floats.
      graph_.nodes.push_back(
          {"Constant_" + output.name, "Constant", "", {}, {output.name}, {{"value", constant->second}}, "", true});
      graph_.initializers.erase(constant);
    }
    remove_unused(graph_, false);
  }

  Pass& pass_;
  Graph& graph_;
  std::deque<Node> pending_;
  std::deque<Node> kept_;
  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<std::string, const Node*> computed_;  // By signature.
  std::unordered_map<std::string, Node> dropped_;          // The Identity nodes, by their outputs.
  std::unordered_set<std::string> restored_;
};

void grant_wishes(Graph& graph, const Renames& wishes, onnx::FreshNames& names) {
  Renames renames;
  for (const auto& initializer : graph.initializers)
    if (const auto wish = wishes.find(initializer.first); wish != wishes.end() && names.take(wish->second))
      renames.insert(*wish);
  rename_tensors(graph, renames);
  for (Node& node : graph.nodes) change_subgraphs(node, [&](Graph& inner) { grant_wishes(inner, wishes, names); });
}

void annotate(const Facts& facts, Graph& graph) {
  std::unordered_set<std::string> declared;
  for (auto* list : {&graph.outputs, &graph.values}) {
    for (ValueInfo& info : *list) {
      declare(facts, info);
      declared.insert(info.name);
    }
  }
  for (Node& node : graph.nodes) {
    change_subgraphs(node, [&](Graph& inner) { annotate(facts, inner); });
    for (const std::string& name : node.outputs)
      if (facts[name].dtype && !declared.contains(name)) declare(facts, graph.values.emplace_back(ValueInfo{name}));
  }
}

}  // namespace

void simplify(Model& model) {
  Graph& graph = model.graph;
  graph.overridable.clear();
  remove_unused(graph);
  make_names_unique(graph);
  for (int number = 1;; ++number) {
    Pass pass{Facts(model), onnx::FreshNames(graph)};
    pass.count_readers(graph);
    Sweep(pass, graph).run();
    onnx::FreshNames names(graph);
    grant_wishes(graph, pass.wishes, names);
    if (!pass.changed || number == kMostPasses) return annotate(pass.facts, graph);
  }
}

}  // namespace planish::edit
