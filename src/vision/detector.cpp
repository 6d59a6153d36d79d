#include "vision/detector.h"

#include <algorithm>

#include "import/onnx/lower.h"
#include "vision/objects.h"
#include "vision/resize.h"

namespace planish::vision {
namespace {

// The bytes that a picture may take for each pixel of its frame. Nine times the frame is 1920x1080 for 640x384, and a
// larger picture is quicker to scale on the host than to copy.
int64_t room_per_pixel(const ImageInput& input) {
  constexpr int64_t kMostBytes = int64_t{1} << 29;  // Of a batch, unless its frames alone are more.
  const Framing& framing = input.front.framing;
  const int64_t frames = input.batch * framing.limit.width * framing.limit.height * Image::kChannels;
  return Image::kChannels * (framing.fit == Fit::kNone ? 1 : std::clamp<int64_t>(kMostBytes / frames, 1, 9));
}

Sides sides_of(const Image& image) { return {image.width(), image.height()}; }

// Every extent that may vary is left open.
std::vector<onnx::ValueInfo> slot_inputs(const ImageInput& input, bool open) {
  const Framing& framing = input.front.framing;
  const auto axis = [](int64_t least, int64_t most) { return onnx::Dimension{least == most ? most : -1}; };
  const onnx::Dimension batch = {axis(input.least_batch, input.batch).extent, "batch"};
  const std::vector<onnx::Dimension> slots = {batch,
                                              axis(framing.least.height, framing.limit.height),
                                              axis(framing.least.width, framing.limit.width),
                                              {open ? -1 : room_per_pixel(input)}};
  return {{"pictures", DType::kUint8, slots}, {"fittings", DType::kInt32, {{batch, {Fitting::kFields}}}}};
}

}  // namespace

Detector::Detector(Blueprint& blueprint, const DetectOptions& options) : recipe_(blueprint, options) {
  onnx::Front& front = recipe_.input.front;
  front.format = PixelFormat::kRgb;
  onnx::Model model = recipe_.network;
  blueprint.options.profiles = recipe_.profiles;
  // A network in segments runs on host tensors anyway.
  const bool whole = !blueprint.is_engine && !recipe_.had_tail && !recipe_.has_segments;
  if (whole || recipe_.had_frames) {
    // An engine that took any size stays dynamic, which is what its tactics were chosen for.
    onnx::add_front(model, front, slot_inputs(input(), recipe_.had_frames.has_value()));
  } else {
    host_front_.emplace().graph = {.inputs = model.graph.inputs, .outputs = model.graph.inputs};
    onnx::add_front(*host_front_, front, slot_inputs(input(), true));
  }
  if (blueprint.is_engine && !recipe_.had_tail) {
    host_tail_.emplace().graph = {.inputs = model.graph.outputs};
    host_tail_->graph.inputs.push_back({front.image});
  }
  onnx::add_tail(host_tail_ ? *host_tail_ : model, recipe_.tail, front.image);
  blueprint.model = std::make_shared<const onnx::Model>(std::move(model));
  if (!host_front_)
    set_shape(blueprint, recipe_.had_frames ? front.framing.frame_for(*recipe_.had_frames) : input().usual_frame());
}

TensorType Detector::slots(int64_t pictures, Sides frame) const {
  return {DType::kUint8, {pictures, frame.height, frame.width, room_per_pixel(input())}};
}

std::vector<TensorType> Detector::engine_inputs(int64_t pictures, Sides frame) const {
  if (host_front_) return input().types_for(recipe_.network, pictures, frame);
  return {slots(pictures, frame), {DType::kInt32, {pictures, Fitting::kFields}}};
}

// With the front in the engine, the bounds of the profile are in the framing.
void Detector::set_shape(Blueprint& blueprint, Sides frame) const {
  std::vector<Profile>& profiles = blueprint.options.profiles;
  if (!host_front_ || profiles.empty()) profiles = {{}};
  const std::vector<TensorType> types = engine_inputs(input().batch, frame);
  for (size_t i = 0; i < types.size(); ++i) profiles[0].opt[blueprint.model->graph.inputs[i].name] = types[i].shape;
}

void Detector::tune_for(Blueprint& blueprint, std::span<const Image> images) const {
  if (!blueprint.is_engine) set_shape(blueprint, frame_for(images));
}

Sides Detector::frame_for(std::span<const Image> images) const {
  const Framing& framing = input().front.framing;
  Sides frame = framing.frame_for(images.empty() ? framing.least : sides_of(images[0]));
  for (const Image& image : images) {
    const Sides needed = framing.frame_for(sides_of(image));
    frame = {std::max(frame.width, needed.width), std::max(frame.height, needed.height)};
  }
  return frame;
}

Detector::Prepared Detector::prepare(std::span<const Image> images) const {
  PLANISH_ASSERT(std::ssize(images) <= input().batch);
  Prepared batch{frame_for(images)};
  const TensorType type = slots(std::max(std::ssize(images), input().least_batch), batch.frame);
  const int64_t room = type.count() / type.shape[0];
  for (const Image& original : images) {
    Fitting& fitting = batch.fittings.emplace_back(input().front.framing.place(sides_of(original), batch.frame));
    const auto bytes = [](Size size) { return int64_t{size.width} * size.height * Image::kChannels; };
    const Image* image = &original;
    if (bytes(image->size()) > room) {
      Size size = {fitting.x.scaled, fitting.y.scaled};
      while (bytes(size) > room) size = {(size.width + 1) / 2, (size.height + 1) / 2};  // Only if it is cropped.
      image = batch.shrunk.emplace_back(std::make_shared<const Image>(resize_bilinear(original, size))).get();
      fitting.x.stored = size.width;
      fitting.y.stored = size.height;
    }
    batch.pixels.push_back(std::as_bytes(std::span(image->pixel(0, 0), bytes(image->size()))));
  }
  const Tensor fittings = Tensor::zeros({DType::kInt32, {type.shape[0], Fitting::kFields}});
  std::ranges::copy(batch.fittings, reinterpret_cast<Fitting*>(fittings.data()));
  batch.inputs = {fittings};
  if (host_front_)
    batch.inputs = onnx::interpret(*host_front_, std::array{tensor_of_items(type, batch.pixels), fittings});
  return batch;
}

std::vector<std::vector<Detection>> Detector::detect(Context& context, std::span<const Image> images) const {
  return detect(context, prepare(images));
}

std::vector<std::vector<Detection>> Detector::detect(Context& context, const Prepared& batch) const {
  const int64_t pictures = batch.inputs[0].shape()[0];
  if (host_front_) {
    context.set_inputs(batch.inputs);
  } else {
    context.set_inputs(slots(pictures, batch.frame), batch.pixels, batch.inputs);
  }
  context.enqueue();
  std::vector<Tensor> outputs = context.outputs();
  if (host_tail_) {
    // The tail reads only the shape of the image.
    outputs.emplace_back(TensorType{DType::kUint8, input().front.image_shape(pictures, batch.frame)});
    outputs = onnx::interpret(*host_tail_, outputs);
  }

  std::vector<std::vector<Detection>> found;
  for (const Fitting& fitting : batch.fittings) {
    found.push_back(objects_in(outputs, recipe_.tail, std::ssize(found), fitting, batch.frame, !host_front_));
    for (const Detection& object : found.back())
      if (object.class_id >= std::ssize(names()))
        fail("the model found an object of class {}, but only {} classes are named: give them all with --names",
             object.class_id, names().size());
  }
  return found;
}

}  // namespace planish::vision
