#include "vision/image_input.h"

#include <algorithm>

#include "base/log.h"
#include "base/math.h"
#include "base/python_literal.h"
#include "vision/letterbox.h"

namespace planish::vision {
namespace {

enum Axis { kBatch, kChannel, kHeight, kWidth, kRank };

constexpr int64_t kUsualSize = 640;
constexpr int64_t kUsualStride = 32;
constexpr int64_t kMaxSide = 1 << 14;  // Of a square of kMaxPixels.

// A positive number from the metadata, or item `index` of a list of them; else `otherwise`.
int64_t metadata_number(const onnx::Model& model, const std::string& key, size_t index, int64_t otherwise) {
  const auto entry = model.metadata.find(key);
  if (entry == model.metadata.end()) return otherwise;
  const PythonLiteral literal = parse_python_literal(entry->second).value_or(PythonLiteral());
  const int64_t number = (index < literal.items.size() ? literal.items[index] : literal).integer().value_or(0);
  return number > 0 && number <= kMaxSide ? number : otherwise;
}

int64_t extent_in(const std::map<std::string, Shape>& shapes, const std::string& name, Axis axis, int64_t otherwise) {
  const auto entry = shapes.find(name);
  return entry != shapes.end() && entry->second.size() == kRank ? entry->second[axis] : otherwise;
}

// -1 for an extent that varies.
Shape declared_image_shape(const onnx::Model& model) {
  const std::vector<onnx::ValueInfo>& inputs = model.graph.inputs;
  constexpr std::string_view kWanted = "a detector takes one input, of floats shaped [batch,3,height,width]";
  if (inputs.size() != 1) fail("the model has {} inputs; {}", inputs.size(), kWanted);
  const onnx::ValueInfo& input = inputs.front();
  TensorType type{input.dtype.value(), {}};
  for (const onnx::Dimension& axis : input.shape.value_or(std::vector<onnx::Dimension>(kRank)))
    type.shape.push_back(axis.extent);
  const auto is_usable = [](int64_t extent) { return extent != 0 && extent <= kMaxSide; };
  if (!is_float(type.dtype) || type.rank() != kRank || !std::ranges::all_of(type.shape, is_usable) ||
      (type.shape[kChannel] != Image::kChannels && type.shape[kChannel] > 0))
    fail("the model's input \"{}\" is {}; {}", input.name, to_string(type), kWanted);
  return type.shape;
}

}  // namespace

Size ImageInput::frame_for(std::span<const Image> images) const {
  Size needed = least;
  for (const Image& image : images) {
    const Size scaled = Letterbox(image.size(), limit).scaled();
    needed = {std::max(needed.width, scaled.width), std::max(needed.height, scaled.height)};
  }
  return {std::min(limit.width, static_cast<int>(round_up(needed.width, stride))),
          std::min(limit.height, static_cast<int>(round_up(needed.height, stride)))};
}

ImageInput image_input_of(const Blueprint& blueprint, int size) {
  const onnx::Model& model = *blueprint.model;
  const Shape declared = declared_image_shape(model);
  const Profile profile = blueprint.options.profiles.empty() ? Profile() : blueprint.options.profiles.front();
  ImageInput input{model.graph.inputs.front().name, model.graph.inputs.front().dtype.value()};
  input.stride = static_cast<int>(metadata_number(model, "stride", 0, kUsualStride));
  input.batch = std::max({declared[kBatch], extent_in(profile.min, input.name, kBatch, 1), int64_t{1}});

  const auto settle = [&](Axis axis, int& least, int& limit) {
    const bool fixed = declared[axis] > 0;
    const int64_t low = fixed ? declared[axis] : extent_in(profile.min, input.name, axis, 1);
    const int64_t high = fixed ? declared[axis] : extent_in(profile.max, input.name, axis, kMaxSide);
    const int64_t trained = metadata_number(model, "imgsz", axis - kHeight, kUsualSize);
    const int64_t wanted = size > 0 ? round_up(size, input.stride) : extent_in(profile.opt, input.name, axis, trained);
    limit = static_cast<int>(std::clamp<int64_t>(std::min(std::max(wanted, low), high), 1, kMaxSide));
    least = static_cast<int>(std::clamp<int64_t>(low, 1, limit));
  };
  settle(kHeight, input.least.height, input.limit.height);
  settle(kWidth, input.least.width, input.limit.width);
  if (size > 0 && input.limit != Size{size, size})
    notice(fmt::format("the model does not take a size of {}; pictures are fitted into {}x{} pixels", size,
                       input.limit.width, input.limit.height));
  return input;
}

}  // namespace planish::vision
