#include "vision/detector.h"

#include <algorithm>

#include "base/log.h"
#include "import/onnx/lower.h"
#include "vision/letterbox.h"
#include "vision/nms.h"

namespace planish::vision {
namespace {

std::string metadata_text(const onnx::Model& model, const std::string& key) {
  const auto entry = model.metadata.find(key);
  return entry == model.metadata.end() ? "" : entry->second;
}

Names names_in(const onnx::Model& model) {
  const std::string text = metadata_text(model, "names");
  Names names = parse_names_literal(text);
  if (names.empty() && !text.empty()) notice("the class names in the model's metadata are not readable; pass --names");
  return names;
}

// Declared output shapes are only hints, and those of dynamic exports say nothing.
std::vector<TensorType> output_types(const onnx::Model& model, const TensorType& input) {
  const onnx::InputSpec spec{input};
  const Graph graph = onnx::lower(model, {&spec, 1});
  std::vector<TensorType> types;
  for (const Value* output : graph.outputs()) types.push_back(output->type);
  return types;
}

}  // namespace

Detector::Detector(Blueprint& blueprint, DetectOptions options)
    : options_(std::move(options)), input_(image_input_of(blueprint, options_.size)) {
  const onnx::Model& model = *blueprint.model;
  if (!options_.names_file.empty()) options_.names = load_names(options_.names_file);
  const Names own_names = names_in(model);
  const HeadEvidence evidence{output_types(model, input_.type_for(input_.limit)), input_.limit, input_.batch,
                              std::ssize(own_names), metadata_text(model, "task")};
  head_ = &choose_head(evidence, options_.head);
  const int64_t classes = head_->classes(evidence);
  if (options_.names.empty()) options_.names = own_names.empty() ? default_names(classes) : own_names;
  if (std::ssize(options_.names) != classes)
    fail("there are {} class names, but the model's output {}, read as {}, has {} classes", options_.names.size(),
         to_string(evidence.outputs.front()), head_->name, classes);
}

void Detector::tune_for(Blueprint& blueprint, std::span<const Image> images) const {
  if (blueprint.is_engine) return;
  if (blueprint.options.profiles.empty()) blueprint.options.profiles.emplace_back();
  blueprint.options.profiles.front().opt.emplace(input_.name, input_.type_for(input_.frame_for(images)).shape);
}

std::vector<std::vector<Detection>> Detector::detect(Context& context, std::span<const Image> images) const {
  PLANISH_ASSERT(std::ssize(images) <= input_.batch);
  const Size frame = options_.full_frame ? input_.limit : input_.frame_for(images);
  const Tensor pixels({DType::kFloat32, input_.type_for(frame).shape});
  const size_t frame_length = pixels.count() / input_.batch;
  std::vector<Letterbox> letterboxes;
  for (const Image& image : images) {
    const std::span<float> planes = pixels.as<float>().subspan(letterboxes.size() * frame_length, frame_length);
    letterboxes.emplace_back(image.size(), input_.limit).fill(image, frame, planes);
  }
  std::ranges::fill(pixels.as<float>().subspan(images.size() * frame_length), kPadding);

  const Tensor input = pixels.cast(input_.dtype);
  const std::vector<Tensor> outputs = context.run({&input, 1});

  std::vector<std::vector<Detection>> found;
  for (const Letterbox& letterbox : letterboxes) {
    std::vector<Detection> candidates = head_->decode(outputs, std::ssize(found), options_.confidence.value_or(0.25F));
    found.push_back(
        suppress_overlaps(std::move(candidates), options_.iou.value_or(0.45F), options_.max_detections.value_or(300)));
    for (Detection& detection : found.back()) detection.box = letterbox.to_image(detection.box, frame);
  }
  return found;
}

}  // namespace planish::vision
