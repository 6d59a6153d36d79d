// Everything that goes around a model's network to make it a detector, and putting that into the model.
#pragma once

#include "vision/image_input.h"

namespace planish::vision {

// From the weakest to the strongest: the family's habits, the model's metadata, what an engine was built with, and the
// options.
struct Recipe {
  // Fails, saying what to pass, if the model is not a detector or leaves its head in doubt.
  Recipe(const Blueprint& blueprint, const DetectOptions& options);

  onnx::Model network;            // Without a front or a tail.
  std::vector<Profile> profiles;  // The blueprint's, less any input that the network has lost.
  ImageInput input;
  onnx::Tail tail;
  Names names;  // A network that lists its classes may give one past these.
  bool had_tail = false;
  std::optional<Sides> had_frames;  // If it had a front: the size of the frames that it was tuned for.
  bool has_segments = false;        // Unknown if it had a tail.

  Task task() const;
};

struct FrameOptions {
  std::optional<PixelFormat> format;  // Unset: the model takes what it took before.
  std::optional<Sides> size;          // To tune for. Usually 1920x1080.
};

// Makes the model give objects, and perhaps take frames: docs/detectors.md has the tensors.
void add_pipeline(Blueprint& blueprint, const DetectOptions& options, const FrameOptions& frames);

}  // namespace planish::vision
