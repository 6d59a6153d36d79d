// From pictures to objects: everything around the network.
#pragma once

#include "engine/context.h"
#include "vision/image.h"
#include "vision/recipe.h"

namespace planish::vision {

// Immutable, so threads with a context each may share one.
class Detector {
 public:
  // Puts the letterbox, the decoding and NMS into the blueprint's model, so build the engine afterwards. An engine file
  // gets only those that it was built with, as it holds no kernels for the others, which then run on the host.
  // A model that is not a detector is refused.
  Detector(Blueprint& blueprint, const DetectOptions& options);

  // Has a model that is not yet an engine tuned for pictures like these.
  void tune_for(Blueprint& blueprint, std::span<const Image> images) const;

  const ImageInput& input() const { return recipe_.input; }
  Task task() const { return recipe_.task(); }
  const Names& names() const { return recipe_.names; }  // Every class that is found has one.

  // Pictures that are ready for a run. It refers to them, so they must outlive it.
  struct Prepared {
    Sides frame;
    std::vector<Fitting> fittings;                   // One for each picture, as are the next.
    std::vector<std::span<const std::byte>> pixels;  // The picture's own, or those of a copy in `shrunk`.
    std::vector<std::shared_ptr<const Image>> shrunk;
    std::vector<Tensor> inputs;  // The engine's, less the first if that takes the pixels.
  };
  // The part of detect() that needs no context.
  Prepared prepare(std::span<const Image> images) const;

  // For each of at most input().batch pictures, its objects, best first. `context` belongs to the blueprint's engine.
  std::vector<std::vector<Detection>> detect(Context& context, std::span<const Image> images) const;
  std::vector<std::vector<Detection>> detect(Context& context, const Prepared& batch) const;

 private:
  Sides frame_for(std::span<const Image> images) const;
  std::vector<TensorType> engine_inputs(int64_t pictures, Sides frame) const;
  TensorType slots(int64_t pictures, Sides frame) const;
  void set_shape(Blueprint& blueprint, Sides frame) const;

  Recipe recipe_;
  std::optional<onnx::Model> host_front_;  // Each, if it is not in the engine.
  std::optional<onnx::Model> host_tail_;
};

}  // namespace planish::vision
