// A box for each node, input and output. Constants are listed with the nodes that read them.
#include <algorithm>
#include <deque>
#include <unordered_set>

#include "view/sheets.h"
#include "view/wording.h"

namespace planish::view {
namespace {

struct TensorEntry {
  int box = kNoBox;  // Where it comes from; none for a constant that the model stores.
  std::optional<TensorFact> fact;
  std::vector<int> readers;
};

// The tensors of one graph.
struct Scope {
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, TensorEntry> tensors;
};

const Constant* stored_value(const onnx::Node& node) {
  if (node.op_type != "Constant" || !node.domain.empty() || node.outputs.size() != 1) return nullptr;
  const auto value = node.attributes.find("value");
  return value == node.attributes.end() ? nullptr : std::get_if<Constant>(&value->second);
}

std::string describe(const std::optional<TensorFact>& fact) { return fact ? tensor_text(*fact) : ""; }

// With the values only if they fit.
std::string line_about(const TensorFact& fact, const std::string& prefix = "") {
  const std::string whole = prefix + tensor_text(fact);
  return character_count(whole) <= kLongestLine ? whole : prefix + type_text(fact);
}

class NodeSheets {
 public:
  NodeSheets(Drawing& drawing, const Trace& trace) : drawing_(drawing), trace_(trace) {}

  // Returns its first box.
  int add_graph(const onnx::Graph& graph, const std::string& title, int owner, const Scope* outer) {
    Scope& scope = scopes_.emplace_back(outer);
    Sheet sheet{title, owner, static_cast<int>(drawing_.boxes.size())};
    add_sources(graph, scope);
    for (const onnx::Node& node : graph.nodes) add_node(node, scope);
    for (const onnx::Node& node : graph.nodes)
      if (const auto box = boxes_.find(&node); box != boxes_.end())
        for (const std::string_view name : reads_of(node)) read(name, box->second, scope, sheet);
    for (const onnx::ValueInfo& output : graph.outputs) add_output(output, scope, sheet);
    if (drawing_.boxes.size() == sheet.begin) drawing_.add({"(empty)", graph.name, {}, Family::kFree});
    sheet.end = static_cast<int>(drawing_.boxes.size());
    const int first = sheet.begin;
    drawing_.sheets.push_back(std::move(sheet));
    add_readers(graph, scope);
    for (const onnx::Node& node : graph.nodes)
      if (boxes_.contains(&node)) describe_node(node, scope);
    return first;
  }

  void mark_failures() {
    for (const auto& [node, box] : boxes_) {
      if (std::ranges::count(trace_.unsupported, node->name) > 0) {
        fail_box(box, "Planish lacks this operator");
      } else if (node->name == trace_.failed) {
        fail_box(box, "fails here");
        for (const std::string_view name : reads_of(*node)) mark_back(box, name);
      }
    }
  }

  void mark_blamed(const onnx::Graph& graph, std::span<const int> blamed) {
    for (const int position : blamed)
      if (const auto box = boxes_.find(&graph.nodes[position]); box != boxes_.end())
        position == blamed[0] ? fail_box(box->second, "fails here") : mark(box->second, Mark::kPath);
    for (Edge& edge : drawing_.sheets[0].edges)
      edge.marked = drawing_.boxes[edge.from].mark != Mark::kNone && drawing_.boxes[edge.to].mark != Mark::kNone;
  }

  std::unordered_map<std::string, int> boxes_by_name() const {
    std::unordered_map<std::string, int> named;
    for (const auto& [node, box] : boxes_) named.emplace(node->name, box);
    return named;
  }

 private:
  // What a box stands for.
  struct Origin {
    const Scope* scope = nullptr;
    const onnx::Node* node = nullptr;
    std::string_view capture;
  };

  std::optional<TensorFact> fact_at(const onnx::Node& node, std::string_view tensor) const {
    const auto facts = trace_.facts.find(node.name);
    if (facts == trace_.facts.end()) return std::nullopt;
    const auto fact = facts->second.find(tensor);
    return fact == facts->second.end() ? std::nullopt : std::optional(fact->second);
  }

  int add_tensor_box(std::string_view role, std::string_view name, const std::string& type,
                     std::vector<Row> rows = {}) {
    rows.insert(rows.begin(), {"Type", type.empty() ? "unknown" : type});
    Box box{std::string(name), std::string(name), {}, Family::kTensor};
    box.lines = {type.empty() ? std::string(role) : fmt::format("{}  {}", role, type)};
    box.details = {{std::string(role), std::move(rows)}};
    return drawing_.add(std::move(box));
  }

  void add_sources(const onnx::Graph& graph, Scope& scope) {
    const auto store = [&](std::string_view name, const Constant& constant) {
      scope.tensors[name].fact = {constant.type(), constant};
    };
    for (const auto& [name, constant] : graph.initializers) store(name, constant);
    for (const onnx::Node& node : graph.nodes)
      if (const Constant* constant = stored_value(node)) store(node.outputs[0], *constant);

    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const onnx::ValueInfo& input = graph.inputs[i];
      std::optional<TensorFact> fact;
      if (!scope.outer && !trace_.inputs.empty()) fact = {.type = trace_.inputs[i].type, .from_input = true};
      for (size_t k = 0; !fact && k < graph.nodes.size(); ++k) fact = fact_at(graph.nodes[k], input.name);
      const std::string declared = type_text(input);
      scope.tensors[input.name] = {
          add_tensor_box("input", input.name, fact ? type_text(*fact) : declared, {{"Declared", declared}}), fact};
      origins_[scope.tensors[input.name].box] = {&scope};
    }
    for (const std::string& name : graph.captures) {
      if (!scope.outer || !scope.outer->tensors.contains(name)) continue;
      const TensorEntry& outside = scope.outer->tensors.at(name);
      TensorEntry& entry = scope.tensors[name] = {kNoBox, outside.fact};
      if (outside.box == kNoBox) continue;
      entry.box = add_tensor_box("outer", name, entry.fact ? type_text(*entry.fact) : "",
                                 {{"From", drawing_.boxes[outside.box].name, outside.box}});
      origins_[entry.box] = {&scope, nullptr, name};
    }
  }

  void add_node(const onnx::Node& node, Scope& scope) {
    if (stored_value(node)) return;
    const std::string gist = gist_of(node);
    Box box{node.op_type + (gist.empty() ? "" : "  " + gist), node.name, {node.name}, family_of(node.op_type)};
    const int index = static_cast<int>(drawing_.boxes.size());
    bool folded = !node.outputs.empty();
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      const std::optional<TensorFact> fact = fact_at(node, name);
      scope.tensors.emplace(name, TensorEntry{index, fact});
      folded = folded && fact && fact->constant;
      if (fact && box.lines.size() <= 3) box.lines.push_back(line_about(*fact));
      box.terms.push_back(name);
    }
    if (folded) box.family = Family::kFree;
    boxes_[&node] = drawing_.add(std::move(box));
    origins_[index] = {&scope, &node};
  }

  void read(std::string_view name, int reader, Scope& scope, Sheet& sheet) {
    if (!scope.tensors.contains(name)) {
      scope.tensors[name].box = add_tensor_box("missing", name, "");
      mark(scope.tensors[name].box, Mark::kCause);
    }
    TensorEntry& entry = scope.tensors[name];
    if (entry.box == kNoBox) return;
    sheet.connect(entry.box, reader, name);
    if (entry.readers.empty() || entry.readers.back() != reader) entry.readers.push_back(reader);
  }

  void add_output(const onnx::ValueInfo& output, Scope& scope, Sheet& sheet) {
    const auto entry = scope.tensors.find(output.name);
    const bool known = entry != scope.tensors.end() && entry->second.fact;
    const std::string declared = type_text(output);
    const int box =
        add_tensor_box("output", output.name, known ? type_text(*entry->second.fact) : "", {{"Declared", declared}});
    read(output.name, box, scope, sheet);
    if (const int source = scope.tensors[output.name].box; source != kNoBox)
      drawing_.boxes[box].details[0].rows.push_back({"From", drawing_.boxes[source].name, source});
  }

  void add_readers(const onnx::Graph& graph, const Scope& scope) {
    const auto add = [&](std::string_view name) {
      const auto entry = scope.tensors.find(name);
      if (entry == scope.tensors.end() || entry->second.box == kNoBox) return;
      std::vector<Section>& details = drawing_.boxes[entry->second.box].details;
      if (details.empty() || details.back().title != "Read by") details.push_back({"Read by"});
      for (const int reader : entry->second.readers)
        details.back().rows.push_back({drawing_.boxes[reader].title, drawing_.boxes[reader].name, reader});
    };
    for (const onnx::ValueInfo& input : graph.inputs) add(input.name);
    for (const std::string& name : graph.captures) add(name);
    for (const onnx::Node& node : graph.nodes) std::ranges::for_each(node.outputs, add);
  }

  void describe_node(const onnx::Node& node, const Scope& scope) {
    const int index = boxes_.at(&node);
    Section about{"Node", {{"Operator", node.domain.empty() ? node.op_type : node.domain + "." + node.op_type}}};
    if (drawing_.boxes[index].family == Family::kFree)
      about.rows.push_back({"Folded", "its results are known before a run"});
    if (!trace_.facts.contains(node.name)) about.rows.push_back({"Shapes", "unknown, as it was not reached"});
    Section attributes{"Attributes"}, inputs{"Inputs"}, outputs{"Outputs"};
    for (const auto& [name, attribute] : node.attributes) {
      const auto* inner = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
      const int link = inner ? add_graph(**inner, fmt::format("{}: {}", node.name, name), index, &scope) : kNoBox;
      attributes.rows.push_back({name, attribute_text(attribute), link});
      if (inner) drawing_.boxes[index].lines.push_back("▸ " + name);
    }
    Box& box = drawing_.boxes[index];
    for (const std::string& name : node.inputs) {
      if (name.empty()) {
        inputs.rows.push_back({"(left out)"});
        continue;
      }
      const TensorEntry& entry = scope.tensors.at(name);
      inputs.rows.push_back({name, (entry.box == kNoBox ? "constant " : "") + describe(entry.fact), entry.box});
      if (entry.box == kNoBox) box.terms.push_back(name);
    }
    for (const std::string& name : node.outputs)
      if (!name.empty()) outputs.rows.push_back({name, describe(fact_at(node, name))});
    box.details.insert(box.details.begin(), {about, attributes, inputs, outputs});
  }

  void mark(int box, Mark as) { drawing_.boxes[box].mark = std::max(drawing_.boxes[box].mark, as); }

  void fail_box(int box, const std::string& words) {
    mark(box, Mark::kFailed);
    drawing_.boxes[box].lines.push_back("✗ " + words);
    for (int inner = box; (inner = sheet_of(inner).owner) != kNoBox;) mark(inner, Mark::kPath);
  }

  Sheet& sheet_of(int box) {
    return *std::ranges::find_if(drawing_.sheets, [&](const Sheet& sheet) { return box < sheet.end; });
  }

  // Follows a tensor back to an input or a constant, as the error does: by the first operand that an input leads to.
  void mark_back(int box, std::string_view name) {
    for (const Scope* scope = origins_.at(box).scope;;) {
      const TensorEntry& entry = scope->tensors.at(name);
      if (entry.box == kNoBox) {
        mark(box, Mark::kCause);
        std::vector<std::string>& lines = drawing_.boxes[box].lines;
        const std::string line = line_about(entry.fact.value(), "constant ");
        if (std::ranges::count(lines, line) == 0) lines.push_back(line);
        return;
      }
      for (Edge& edge : sheet_of(box).edges) edge.marked = edge.marked || (edge.from == entry.box && edge.to == box);
      box = entry.box;
      const bool joins = !followed_.insert(box).second;
      const Origin& origin = origins_.at(box);
      const std::vector<std::string_view> reads =
          origin.node ? reads_of(*origin.node) : std::vector<std::string_view>();
      mark(box, reads.empty() && origin.capture.empty() ? Mark::kCause : Mark::kPath);
      if (joins || drawing_.boxes[box].mark == Mark::kCause) return;
      if (!origin.capture.empty()) {
        box = sheet_of(box).owner;
        scope = scope->outer;
        continue;
      }
      const auto varying = std::ranges::find_if(reads, [&](std::string_view read) {
        const std::optional<TensorFact>& fact = scope->tensors.at(read).fact;
        return fact && fact->from_input;
      });
      name = varying == reads.end() ? reads[0] : *varying;
    }
  }

  Drawing& drawing_;
  const Trace& trace_;
  std::deque<Scope> scopes_;
  std::unordered_map<const onnx::Node*, int> boxes_;
  std::unordered_map<int, Origin> origins_;  // By box.
  std::unordered_set<int> followed_;
};

}  // namespace

std::unordered_map<std::string, int> add_nodes(Drawing& drawing, const onnx::Graph& graph, const Trace& trace,
                                               std::span<const int> blamed) {
  NodeSheets sheets(drawing, trace);
  sheets.add_graph(graph, "Nodes", kNoBox, nullptr);
  sheets.mark_failures();
  if (!blamed.empty()) sheets.mark_blamed(graph, blamed);
  return sheets.boxes_by_name();
}

}  // namespace planish::view
