#include "vision/image_input.h"

#include <algorithm>

#include "base/math.h"
#include "base/python_literal.h"
#include "engine/input_shapes.h"
#include "import/onnx/edit.h"

namespace planish::vision {
namespace {

constexpr size_t kRank = 4;
constexpr int64_t kUsualStride = 32;
constexpr std::string_view kSizesInput = "orig_target_sizes";
constexpr std::string_view kWanted =
    "a detector takes one picture input, of floats or uint8, shaped [batch,3,height,width] or [batch,height,width,3]";

// A positive number from the metadata, or item `index` of a list of them; else `otherwise`.
int64_t metadata_number(const onnx::Model& model, const std::string& key, size_t index, int64_t otherwise) {
  const auto entry = model.metadata.find(key);
  if (entry == model.metadata.end()) return otherwise;
  const PythonLiteral literal = parse_python_literal(entry->second).value_or(PythonLiteral());
  const int64_t number = (index < literal.items.size() ? literal.items[index] : literal).integer().value_or(0);
  return number > 0 && number <= kMaxFrameSide ? number : otherwise;
}

// Fills in what the inputs declare, and returns the image's shape, with -1 for an extent that varies.
Shape read_inputs(const onnx::Model& model, onnx::Front& front) {
  std::vector<onnx::ValueInfo> inputs = model.graph.inputs;
  const auto is_sizes = [](const onnx::ValueInfo& x) { return x.name == kSizesInput && x.dtype == DType::kInt64; };
  if (std::erase_if(inputs, is_sizes) > 0) front.sizes = kSizesInput;
  if (inputs.size() != 1) fail("the model has {} inputs; {}", model.graph.inputs.size(), kWanted);
  front.image = inputs[0].name;
  front.dtype = inputs[0].dtype.value();
  Shape shape;
  for (const onnx::Dimension& axis : inputs[0].shape.value_or(std::vector<onnx::Dimension>(kRank)))
    shape.push_back(axis.extent);
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
  const auto is_usable = [](int64_t extent) { return extent != 0 && extent <= kMaxFrameSide; };
  front.channels_last = shape.size() == kRank && is_channels(shape[3]) && !is_channels(shape[1]);
  if ((!is_float(front.dtype) && front.dtype != DType::kUint8) || shape.size() != kRank ||
      !std::ranges::all_of(shape, is_usable) || !(front.channels_last || is_channels(shape[1]) || shape[1] < 0))
    fail("the model's input \"{}\" is {}; {}", front.image, to_string(TensorType{front.dtype, shape}), kWanted);
  if (shape[front.channels_last ? 3 : 1] == 1) front.colour = onnx::Colour::kGray;
  return shape;
}

}  // namespace

Sides ImageInput::usual_frame() const {
  constexpr Sides kPicture = {640, 480};
  return front.framing.fit == Fit::kNone ? front.framing.frame_for(kPicture) : front.framing.limit;
}

std::vector<TensorType> ImageInput::types_for(const onnx::Model& network, int64_t pictures, Sides frame) const {
  std::vector<TensorType> types;
  for (const onnx::ValueInfo& input : network.graph.inputs)
    types.push_back(
        {input.dtype.value(), input.name == front.image ? front.image_shape(pictures, frame) : Shape{pictures, 2}});
  return types;
}

std::optional<std::string> fill_pixel_mask(onnx::Model& network) {
  onnx::Graph& graph = network.graph;
  const auto found = std::ranges::find(graph.inputs, "pixel_mask", &onnx::ValueInfo::name);
  if (graph.inputs.size() != 2 || found == graph.inputs.end() || !found->shape || found->shape->size() != 3)
    return std::nullopt;
  const onnx::ValueInfo mask = std::move(*found);
  graph.inputs.erase(found);

  // Its extents are as declared, or else the image's.
  Shape declared;
  Shape picks = {0, 2, 3};
  for (size_t axis = 0; axis < picks.size(); ++axis)
    if (declared.emplace_back((*mask.shape)[axis].extent) >= 0) picks[axis] = static_cast<int64_t>(kRank + axis);
  onnx::FreshNames fresh(graph);
  const auto constant = [&](const TensorType& type, const Shape& values) {
    return graph.initializers.emplace_back(fresh(mask.name + "/constant"), Tensor::from_integers(type, values)).first;
  };
  std::vector<onnx::Node> nodes;
  const auto add = [&](const char* op, std::vector<std::string> inputs) {
    const std::string name = fresh(mask.name + "/" + op);
    return nodes.emplace_back(onnx::Node{name, op, "", std::move(inputs), {name}}).name;
  };
  const TensorType three{DType::kInt64, {3}};
  const std::string extents = add("Concat", {add("Shape", {graph.inputs[0].name}), constant(three, declared)});
  nodes.back().attributes.emplace("axis", int64_t{0});
  add("Expand", {constant({mask.dtype.value(), {}}, {1}), add("Gather", {extents, constant(three, picks)})});
  nodes.back().outputs = {mask.name};
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
  return mask.name;
}

std::optional<int> working_stride(const onnx::Model& network, const ImageInput& input) {
  constexpr int kCoarsestStride = 128;
  const Framing& framing = input.front.framing;
  const InputShapes shapes(network, {});
  for (int stride = framing.stride; stride <= std::max(framing.stride, kCoarsestStride); stride *= 2) {
    // Odd multiples, which a coarser stride does not divide.
    const Sides frame = {framing.least.width == framing.limit.width ? framing.limit.width : 7 * stride,
                         framing.least.height == framing.limit.height ? framing.limit.height : 9 * stride};
    if (shapes.is_valid(input.types_for(network, input.least_batch, frame))) return stride;
  }
  return std::nullopt;
}

ImageInput image_input_of(const onnx::Model& network, const Profile& profile, const DetectOptions& options,
                          int usual_size) {
  ImageInput input;
  const Shape declared = read_inputs(network, input.front);
  // The least extent of an axis, and the one that is nearest to `given`, the profile's or `usual`.
  const auto settle = [&](size_t axis, int64_t given, int64_t usual) {
    const auto extent_in = [&](const std::map<std::string, Shape>& shapes, int64_t otherwise) {
      const auto entry = shapes.find(input.front.image);
      const bool listed = entry != shapes.end() && entry->second.size() == kRank;
      return std::clamp<int64_t>(declared[axis] > 0 ? declared[axis]
                                 : listed           ? entry->second[axis]
                                                    : otherwise,
                                 1, kMaxFrameSide);
    };
    const int64_t wanted = std::max(given > 0 ? given : extent_in(profile.opt, usual), extent_in(profile.min, 1));
    const auto extent = static_cast<int>(std::min(wanted, extent_in(profile.max, kMaxFrameSide)));
    return std::pair(std::min(static_cast<int>(extent_in(profile.min, 1)), extent), extent);
  };
  std::tie(input.least_batch, input.batch) = settle(0, options.batch, 1);
  Framing& framing = input.front.framing;
  framing.stride = static_cast<int>(metadata_number(network, "stride", 0, kUsualStride));
  const int64_t size = round_up(options.size, framing.stride);
  const size_t height = input.front.channels_last ? 1 : 2;
  std::tie(framing.least.height, framing.limit.height) =
      settle(height, size, metadata_number(network, "imgsz", 0, usual_size));
  std::tie(framing.least.width, framing.limit.width) =
      settle(height + 1, size, metadata_number(network, "imgsz", 1, usual_size));
  return input;
}

}  // namespace planish::vision
