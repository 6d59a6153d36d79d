#include "import/onnx/pipeline.h"

#include <algorithm>
#include <cmath>

#include "import/onnx/edit.h"

namespace planish::onnx {
namespace {

constexpr std::string_view kDomain = "planish";
constexpr std::string_view kFront = "Frames";
constexpr std::string_view kTail = "Detections";
constexpr int kMany = 1 << 24;
constexpr float kHuge = 1e30F;

// Calls visit(name, member, least, most) for each attribute.
template <class Visit>
void for_attributes(Front& front, const Visit& visit) {
  visit("to", front.dtype, DType::kFloat32, DType::kBFloat16);
  visit("channels_last", front.channels_last, false, true);
  visit("fit", front.framing.fit, Fit::kLetterbox, Fit::kNone);
  visit("width", front.framing.limit.width, 1, kMaxFrameSide);
  visit("height", front.framing.limit.height, 1, kMaxFrameSide);
  visit("least_width", front.framing.least.width, 1, front.framing.limit.width);
  visit("least_height", front.framing.least.height, 1, front.framing.limit.height);
  visit("stride", front.framing.stride, 1, kMaxFrameSide);
  visit("format", front.format, PixelFormat::kRgb, PixelFormat::kNv12Bt709);
  visit("colour", front.colour, Colour::kRgb, Colour::kGray);
  visit("mean", front.mean, -kHuge, kHuge);
  visit("scale", front.scale, -kHuge, kHuge);
  visit("pad", front.pad, 0.0F, 255.0F);
}

template <class Visit>
void for_attributes(Tail& tail, const Visit& visit) {
  visit("channels_last", tail.channels_last, false, true);
  visit("classes", tail.classes, 0, kMany);
  visit("extras", tail.extras, 0, kMany);
  visit("point_size", tail.point_size, 0, 3);
  visit("oriented", tail.oriented, false, true);
  visit("masks", tail.masks, false, true);
  visit("logits", tail.logits, false, true);
  visit("anchors", tail.anchors, 0.0F, kHuge);
  visit("confidence", tail.confidence, 0.0F, 1.0F);
  visit("iou", tail.iou, 0.0F, 1.0F);
  visit("class_confidence", tail.class_confidence, Tail::kUsual, 1.0F);
  visit("class_iou", tail.class_iou, Tail::kUsual, 1.0F);
  visit("max_detections", tail.max_detections, 1, Tail::kMostDetections);
  visit("max_candidates", tail.max_candidates, 1, INT32_MAX);
  visit("every_class", tail.every_class, false, true);
  visit("agnostic", tail.agnostic, false, true);
}

template <class Settings>
void write_attributes(Settings settings, Node& node) {
  for_attributes(settings, [&]<class T, class Bound>(const char* name, const T& value, Bound, Bound) {
    if constexpr (std::is_class_v<T>) {
      if (!value.empty()) node.attributes[name] = std::vector<float>(value.begin(), value.end());
    } else if constexpr (std::is_same_v<T, float>) {
      node.attributes[name] = value;
    } else {
      node.attributes[name] = static_cast<int64_t>(value);
    }
  });
}

template <class T>
const T& attribute_of(const Node& node, const std::string& name) {
  const auto entry = node.attributes.find(name);
  const T* value = entry == node.attributes.end() ? nullptr : std::get_if<T>(&entry->second);
  if (!value) fail("the attribute \"{}\" of {}.{} is missing, or of another type", name, kDomain, node.op_type);
  return *value;
}

template <class Settings>
Settings read_attributes(Settings settings, const Node& node) {
  for_attributes(settings, [&]<class T, class Bound>(const char* name, T& value, Bound least, Bound most) {
    const auto checked = [&](auto number) {
      using Number = decltype(number);
      if (!(number >= static_cast<Number>(least) && number <= static_cast<Number>(most)))
        fail("the attribute \"{}\" of {}.{} cannot be {}", name, kDomain, node.op_type, number);
      return static_cast<Bound>(number);
    };
    if constexpr (std::is_class_v<T>) {
      if (!node.attributes.contains(name)) return;
      const auto& numbers = attribute_of<std::vector<float>>(node, name);
      if constexpr (std::is_same_v<T, std::vector<float>>) value.resize(numbers.size());
      for (size_t i = 0; i < std::min(value.size(), numbers.size()); ++i) value[i] = checked(numbers[i]);
    } else {
      value = checked(attribute_of<std::conditional_t<std::is_same_v<T, float>, float, int64_t>>(node, name));
    }
  });
  return settings;
}

auto find_node(Graph& graph, std::string_view op) {
  return std::ranges::find_if(graph.nodes,
                              [&](const Node& node) { return node.domain == kDomain && node.op_type == op; });
}

Node new_node(Model& model, std::string_view op) {
  model.opsets.emplace(kDomain, 1);
  return {fmt::format("{}.{}", kDomain, op), std::string(op), std::string(kDomain)};
}

}  // namespace

Front Front::of(const Node& node) {
  if (node.outputs.size() < 2) fail("{}.{} needs two outputs", kDomain, kFront);
  Front front = read_attributes(Front{node.outputs[0], node.outputs.size() > 2 ? node.outputs[2] : ""}, node);
  if (!is_float(front.dtype) && front.dtype != DType::kUint8) fail("{}.{} gives floats or uint8", kDomain, kFront);
  return front;
}

Shape Front::image_shape(int64_t batch, Sides frame) const {
  const int64_t channels = colour == Colour::kGray ? 1 : 3;
  if (channels_last) return {batch, frame.height, frame.width, channels};
  return {batch, channels, frame.height, frame.width};
}

Tail Tail::of(const Node& node) {
  if (node.inputs.size() < 3) fail("{}.{} needs three inputs", kDomain, kTail);
  return read_attributes(Tail{attribute_of<std::string>(node, "head"), {node.inputs.begin() + 2, node.inputs.end()}},
                         node);
}

void add_front(Model& model, const Front& front, std::vector<ValueInfo> inputs) {
  FreshNames fresh(model.graph);
  Node node = new_node(model, kFront);
  write_attributes(front, node);
  for (ValueInfo& input : inputs) node.inputs.push_back(input.name = fresh(input.name));
  node.outputs = {front.image, fresh("frames/fittings")};
  if (!front.sizes.empty()) node.outputs.push_back(front.sizes);
  model.graph.inputs = std::move(inputs);
  model.graph.nodes.insert(model.graph.nodes.begin(), std::move(node));
}

void add_tail(Model& model, const Tail& tail, const std::string& image) {
  Graph& graph = model.graph;
  FreshNames fresh(graph);
  Node node = new_node(model, kTail);
  write_attributes(tail, node);
  node.attributes["head"] = tail.head;
  const auto front = find_node(graph, kFront);
  node.inputs = {image, front == graph.nodes.end() ? "" : front->outputs[1]};
  node.inputs.insert(node.inputs.end(), tail.sources.begin(), tail.sources.end());
  const std::vector<Dimension> rows = {{-1, "batch"}, {tail.max_detections}, {6 + tail.extras}};
  graph.outputs = {{fresh("detections"), DType::kFloat32, rows}, {fresh("count"), DType::kInt32, {{rows[0]}}}};
  if (tail.masks) graph.outputs.push_back({fresh("prototypes"), DType::kFloat32});
  for (const ValueInfo& output : graph.outputs) node.outputs.push_back(output.name);
  graph.nodes.push_back(std::move(node));
}

std::optional<Tail> take_tail(Model& model) {
  const auto node = find_node(model.graph, kTail);
  if (node == model.graph.nodes.end()) return std::nullopt;
  Tail tail = Tail::of(*node);
  model.graph.nodes.erase(node);
  model.graph.outputs.clear();
  for (const std::string& name : tail.sources) model.graph.outputs.push_back({name});
  return tail;
}

std::optional<Front> take_front(Model& model) {
  Graph& graph = model.graph;
  const auto node = find_node(graph, kFront);
  if (node == graph.nodes.end()) return std::nullopt;
  Front front = Front::of(*node);
  graph.nodes.erase(node);
  if (graph.inputs.empty() || !graph.inputs[0].shape || graph.inputs[0].shape->empty())
    fail("{}.{} must read the model's first input, with a declared shape", kDomain, kFront);
  const Dimension batch = graph.inputs[0].shape->front();
  const Framing& framing = front.framing;
  std::vector<Dimension> axes;
  for (const int64_t extent :
       front.image_shape(batch.extent, framing.least == framing.limit ? framing.limit : Sides{-1, -1}))
    axes.push_back({extent});
  graph.inputs = {{front.image, front.dtype, axes}};
  if (!front.sizes.empty()) graph.inputs.push_back({front.sizes, DType::kInt64, {{batch, {2}}}});
  return front;
}

}  // namespace planish::onnx
