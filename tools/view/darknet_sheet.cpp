// A box for each section of a Darknet cfg.
#include "view/sheets.h"

namespace planish::view {
namespace {

std::string shape_text(const darknet::Chw& shape) {
  return fmt::format("{}×{}×{}", shape.channels, shape.height, shape.width);
}

}  // namespace

void add_darknet_layers(Drawing& drawing, const darknet::Network& network) {
  std::vector<darknet::Layer> layers = network.layers;
  if (network.faulty) layers.push_back(*network.faulty);
  Sheet sheet{"Layers", kNoBox, drawing.add({"input", "input", {"the picture"}, Family::kTensor})};
  const auto box_of = [&](int layer) { return sheet.begin + 1 + layer; };

  for (int index = 0; index < layers.size(); ++index) {
    const darknet::Layer& layer = layers[index];
    const std::string name = fmt::format("{}_{}", layer.type, index);
    Box box{layer.type, name, {fmt::format("layer {}, line {}", index, layer.line)}, family_of(layer.type)};
    Section about{"Layer", {{"Index", std::to_string(index)}, {"Line", std::to_string(layer.line)}}}, reads{"Reads"};
    if (!layer.detail.empty()) {
      box.lines.push_back(layer.detail);
      about.rows.push_back({"Options", layer.detail});
    }
    if (index < network.layers.size()) {
      box.lines.push_back(shape_text(layer.shape));
      about.rows.insert(about.rows.end(),
                        {{"Output", shape_text(layer.shape)}, {"Weights", std::to_string(layer.weights)}});
    } else {
      box.lines.emplace_back("✗ fails here");
      box.mark = Mark::kFailed;
    }
    for (const int source : layer.sources) {
      const std::string& from = drawing.boxes[box_of(source)].name;
      sheet.connect(box_of(source), box_of(index), from);
      reads.rows.push_back({from, source < 0 ? "" : shape_text(layers[source].shape), box_of(source)});
    }
    box.details = {about, reads};
    drawing.add(std::move(box));
  }
  sheet.end = static_cast<int>(drawing.boxes.size());

  // From the fault, along all that it reads, and then by each layer's first source.
  for (size_t i = sheet.edges.size(); i-- > 0;) {
    Edge& edge = sheet.edges[i];
    const Mark reader = drawing.boxes[edge.to].mark;
    edge.marked = reader == Mark::kFailed || (reader == Mark::kPath && (i == 0 || sheet.edges[i - 1].to != edge.to));
    if (edge.marked) drawing.boxes[edge.from].mark = edge.from == sheet.begin ? Mark::kCause : Mark::kPath;
  }
  drawing.sheets.insert(drawing.sheets.begin(), std::move(sheet));
}

}  // namespace planish::view
