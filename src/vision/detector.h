// From pictures to boxes: everything around the network.
#pragma once

#include "engine/context.h"
#include "vision/heads.h"
#include "vision/image_input.h"
#include "vision/names.h"

namespace planish::vision {

struct DetectOptions {
  float confidence = 0.25F;  // A box must score more.
  float iou = 0.45F;         // Of two boxes of one class that overlap more, the worse goes.
  int max_detections = 300;  // In one picture.
  int size = 0;              // See image_input_of().
  std::string head;          // Empty: recognise it.
  Names names;               // Empty: the model's own, or default_names().
};

// Immutable, so threads with a context each may share one.
class Detector {
 public:
  // Needs no engine, so a model that is not a detector is refused before any is built.
  Detector(const Blueprint& blueprint, DetectOptions options);

  const ImageInput& input() const { return input_; }
  const Names& names() const { return options_.names; }  // One for each class.

  // For each of at most input().batch pictures, its objects, best first, in its own pixels. `context` belongs to an
  // engine of the same model.
  std::vector<std::vector<Detection>> detect(Context& context, std::span<const Image> images) const;

 private:
  DetectOptions options_;
  ImageInput input_;
  const Head* head_ = nullptr;
};

}  // namespace planish::vision
