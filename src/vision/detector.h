// From pictures to boxes: everything around the network.
#pragma once

#include "engine/context.h"
#include "vision/heads.h"
#include "vision/image_input.h"
#include "vision/names.h"

namespace planish::vision {

// What is unset comes from the model's metadata, else from its family.
struct DetectOptions {
  std::optional<float> confidence;    // A box must score more. Usually 0.25.
  std::optional<float> iou;           // Of two boxes of one class that overlap more, the worse goes. Usually 0.45.
  std::optional<int> max_detections;  // In one picture. Usually 300.
  std::optional<int> max_candidates;  // The best so many go into NMS. Usually 30000.
  bool every_class = false;           // Each class of a box is a candidate, not only its best.
  int size = 0;                       // See image_input_of().
  bool full_frame = false;            // Pad to the whole size, not only to a multiple of the stride.
  int batch = 0;                      // The most pictures in a run, where the model lets that vary.
  std::string head;                   // Empty: recognise it.
  Names names;                        // Empty: those of `names_file`, else the model's own, else default_names().
  std::string names_file;
};

// Immutable, so threads with a context each may share one.
class Detector {
 public:
  // Needs no engine, so a model that is not a detector is refused before any is built.
  Detector(Blueprint& blueprint, DetectOptions options);

  const ImageInput& input() const { return input_; }
  Task task() const { return Task::kDetect; }
  // Has a model that is not yet an engine tuned for batches like this one, unless it was given a shape.
  void tune_for(Blueprint& blueprint, std::span<const Image> images) const;
  const Names& names() const { return options_.names; }  // One for each class.

  // Refers to the pictures, which must outlive it.
  using Prepared = std::span<const Image>;
  static Prepared prepare(std::span<const Image> images) { return images; }

  // For each of at most input().batch pictures, its objects, best first, in its own pixels. `context` belongs to an
  // engine of the same model.
  std::vector<std::vector<Detection>> detect(Context& context, std::span<const Image> images) const;

 private:
  DetectOptions options_;
  ImageInput input_;
  const Head* head_ = nullptr;
};

}  // namespace planish::vision
