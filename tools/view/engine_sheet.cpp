// The model's graph, with the nodes that run in the same layers drawn as one box.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "planish/text.h"
#include "view/sheets.h"

namespace planish::view {
namespace {

using Layers = std::span<const Context::LayerTime>;

constexpr size_t kSlowestListed = 12;

struct Group {
  std::vector<int> layers;   // That its nodes have a part in.
  std::vector<int> owned;    // Those whose time is counted here.
  std::vector<int> members;  // Boxes of the sheet of nodes.
};

// Only matrix ops may round; the rest compute in FP32 whatever they store.
std::string precision_text(const LayerInfo& layer, Precision precision) {
  std::string stored = layer.shape.substr(0, layer.shape.find('['));
  if (stored != "float32" && stored != "float16" && stored != "bfloat16") return stored;
  return std::string(name_of(family_of(layer.op) == Family::kMatrix ? precision : Precision::kFp32));
}

class EngineSheet {
 public:
  EngineSheet(Drawing& drawing, Layers layers, Precision precision)
      : drawing_(drawing), layers_(layers), precision_(precision), owners_(layers.size(), kNoBox) {
    for (const Context::LayerTime& timed : layers) total_ += timed.seconds;
  }

  void add(const onnx::Graph& graph, const std::unordered_map<std::string, int>& boxes) {
    for (const onnx::Node& node : graph.nodes)
      if (const auto box = boxes.find(node.name); box != boxes.end()) ops_[box->second] = node.op_type;
    form_groups(boxes);
    Sheet sheet{"Layers", kNoBox, first_};
    double most = 0;
    for (const Group& group : groups_) most = std::max(most, seconds_of(group));
    for (const Group& group : groups_) drawing_.add(box_of(group, most));
    sheet.end = static_cast<int>(drawing_.boxes.size());

    std::vector<Edge> edges;
    for (const Edge& edge : drawing_.sheets[0].edges) {
      const auto from = group_of_.find(edge.from), to = group_of_.find(edge.to);
      if (from != group_of_.end() && to != group_of_.end() && from->second != to->second)
        edges.push_back({first_ + from->second, first_ + to->second, edge.tensor});
    }
    std::ranges::stable_sort(edges, {}, &Edge::to);
    for (const Edge& edge : edges) sheet.connect(edge.from, edge.to, edge.tensor);
    add_links(sheet, boxes);
    drawing_.sheets.insert(drawing_.sheets.begin(), std::move(sheet));
    if (!std::isnan(total_)) list_slowest();
  }

 private:
  // The box itself, or that of the If or Loop of the main graph that holds it.
  int outermost(int box) const {
    for (auto sheet = drawing_.sheets.rbegin(); sheet != drawing_.sheets.rend(); ++sheet)
      if (box >= sheet->begin && box < sheet->end && sheet->owner != kNoBox) box = sheet->owner;
    return box;
  }

  void form_groups(const std::unordered_map<std::string, int>& boxes) {
    std::unordered_map<int, std::vector<int>> layers_of;  // By box.
    for (int layer = 0; layer < layers_.size(); ++layer) {
      for (const std::string& name : layers_[layer].layer.nodes) {
        if (!boxes.contains(name)) continue;
        std::vector<int>& list = layers_of[outermost(boxes.at(name))];
        if (list.empty() || list.back() != layer) list.push_back(layer);
      }
    }
    std::map<std::vector<int>, int> known;
    for (int box = drawing_.sheets[0].begin; box < drawing_.sheets[0].end; ++box) {
      const std::vector<int>& list = layers_of[box];
      if (list.empty() && drawing_.boxes[box].family == Family::kFree) continue;
      const int next = static_cast<int>(groups_.size());
      const int group = group_of_[box] = list.empty() ? next : known.emplace(list, next).first->second;
      if (group == next) groups_.push_back({list});
      groups_[group].members.push_back(box);
    }
    // A node may have a part in several layers, as an activation behind a Concat has. Each time is counted once, with
    // the nodes that are most particular to its layer.
    for (int group = 0; group < groups_.size(); ++group)
      for (const int layer : groups_[group].layers)
        if (owners_[layer] == kNoBox || groups_[group].layers.size() < groups_[owners_[layer] - first_].layers.size())
          owners_[layer] = first_ + group;
    for (int layer = 0; layer < layers_.size(); ++layer)
      if (owners_[layer] != kNoBox) groups_[owners_[layer] - first_].owned.push_back(layer);
  }

  double seconds_of(const Group& group) const {
    double seconds = 0;
    for (const int layer : group.owned) seconds += layers_[layer].seconds;
    return seconds;
  }

  std::string time_text(double seconds) const {
    if (std::isnan(seconds)) return "not timed";
    return fmt::format("{}  {:.1f}%", cli::duration_text(seconds), total_ > 0 ? 100 * seconds / total_ : 0);
  }

  Section section_of(int index) const {
    const auto& [layer, seconds] = layers_[index];
    Section section{fmt::format("Layer {}", index),
                    {{"Operation", layer.op},
                     {"Tactic", layer.tactic + (layer.fallback ? " (a slow fallback)" : "")},
                     {"Precision", precision_text(layer, precision_)},
                     {"Stores", layer.shape},
                     {"Time", time_text(seconds)}}};
    if (seconds > 0)
      section.rows.push_back(
          {"Rate", fmt::format("{:.1f} GFLOP/s, {:.1f} GB/s", static_cast<double>(layer.flops) / seconds / 1e9,
                               static_cast<double>(layer.bytes) / seconds / 1e9)});
    return section;
  }

  std::string title_of(const Group& group) const {
    std::vector<std::pair<std::string, int>> counts;
    for (const int member : group.members) {
      const std::string& op = ops_.at(member);
      const auto entry = std::ranges::find(counts, op, &std::pair<std::string, int>::first);
      ++(entry == counts.end() ? counts.emplace_back(op, 0) : *entry).second;
    }
    std::string title;
    for (const auto& [op, count] : counts)
      title += fmt::format("{}{}{}", title.empty() ? "" : " + ", count > 1 ? fmt::format("{} ", count) : "", op);
    return title;
  }

  Box box_of(const Group& group, double most) const {
    const Box& lead = drawing_.boxes[group.members[0]];
    Box box{lead.title, lead.name, lead.lines, lead.family};
    if (lead.family == Family::kTensor) {
      box.details = {{lead.details[0].title, {lead.details[0].rows[0], {"Node", lead.name, group.members[0]}}}};
      return box;
    }
    box.title = title_of(group);
    box.family = Family::kFree;
    box.lines = {group.layers.empty() ? "no kernel of its own"
                                      : "fused into " + cli::count_text(std::ssize(group.layers), "layer")};
    if (!group.owned.empty()) {
      const LayerInfo& layer = layers_[group.owned[0]].layer;
      const bool alone = group.owned.size() == 1;
      box.family = family_of(layer.op);
      box.lines = {lead.name,
                   alone ? fmt::format("{}  {}", precision_text(layer, precision_), layer.tactic)
                         : cli::count_text(std::ssize(group.owned), "layer"),
                   time_text(seconds_of(group))};
      const Box& last = drawing_.boxes[group.members.back()];
      if (last.lines.size() == 2) box.lines.insert(box.lines.begin() + 1, last.lines[1]);  // Its one result.
      if (!std::isnan(total_)) box.heat = most > 0 ? seconds_of(group) / most : 0;
    }
    for (const int layer : group.owned) {
      box.details.push_back(section_of(layer));
      box.terms.push_back(layers_[layer].layer.tactic);
    }
    Section shared{"Also a part of"}, nodes{group.members.size() > 1 ? "Fused nodes" : "Node"};
    for (const int layer : group.layers)
      if (std::ranges::count(group.owned, layer) == 0) shared.rows.push_back(link_to(layer));
    for (const int member : group.members) nodes.rows.push_back({ops_.at(member), drawing_.boxes[member].name, member});
    for (const int member : group.members) box.terms.push_back(drawing_.boxes[member].name);
    box.details.insert(box.details.end(), {shared, nodes});
    return box;
  }

  Row link_to(int index) const {
    const auto& [layer, seconds] = layers_[index];
    return {fmt::format("{} {}", index, layer.op), time_text(seconds), owners_[index]};
  }

  void add_links(const Sheet& sheet, const std::unordered_map<std::string, int>& boxes) {
    const auto add = [&](int box, const char* title, Row row) {
      std::vector<Section>& details = drawing_.boxes[box].details;
      if (details.back().title != title) details.push_back({title});
      details.back().rows.push_back(std::move(row));
    };
    for (const Edge& edge : sheet.edges)
      add(edge.to, "Reads", {drawing_.boxes[edge.from].title, edge.tensor, edge.from});
    for (const Edge& edge : sheet.edges)
      add(edge.from, "Read by", {drawing_.boxes[edge.to].title, drawing_.boxes[edge.to].name, edge.to});
    for (int layer = 0; layer < layers_.size(); ++layer)
      for (const std::string& name : layers_[layer].layer.nodes)
        if (boxes.contains(name)) add(boxes.at(name), "Runs in layers", link_to(layer));
  }

  void list_slowest() {
    std::vector<int> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int layer) { return layers_[layer].seconds; });
    order.resize(std::min(order.size(), kSlowestListed));
    Section section{"Slowest layers", {{fmt::format("All {}", layers_.size()), cli::duration_text(total_)}}};
    for (const int layer : order) section.rows.push_back(link_to(layer));
    drawing_.overview.push_back(std::move(section));
  }

  Drawing& drawing_;
  const Layers layers_;
  const Precision precision_;
  const int first_ = static_cast<int>(drawing_.boxes.size());  // The box of the first group.
  double total_ = 0;
  std::unordered_map<int, std::string> ops_;  // By box.
  std::vector<Group> groups_;
  std::unordered_map<int, int> group_of_;  // By box.
  std::vector<int> owners_;                // The box that has each layer's time.
};

}  // namespace

void add_engine_layers(Drawing& drawing, const onnx::Graph& graph, const std::unordered_map<std::string, int>& boxes,
                       Layers layers, Precision precision) {
  EngineSheet(drawing, layers, precision).add(graph, boxes);
}

}  // namespace planish::view
