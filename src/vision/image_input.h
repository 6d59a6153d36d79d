// What a model wants its pictures to be, as far as its inputs and its profile say.
#pragma once

#include "engine/blueprint.h"
#include "vision/options.h"

namespace planish::vision {

struct ImageInput {
  onnx::Front front;
  int64_t batch = 1;        // The most pictures in a run.
  int64_t least_batch = 1;  // A run with fewer is filled up.

  Sides usual_frame() const;  // To tune for, until pictures are seen.
  std::vector<TensorType> types_for(const onnx::Model& network, int64_t pictures, Sides frame) const;
};

// DETR may take a mask of the pixels that are not padding. This puts ones in place of that input, and returns its name.
std::optional<std::string> fill_pixel_mask(onnx::Model& network);

// The least stride, from the input's own, such that the network takes frames of its multiples. Found by trying.
std::optional<int> working_stride(const onnx::Model& network, const ImageInput& input);

// The batch and an extent that vary are as the options have them, else as in the profile's shape. Failing that, an
// extent is the size in the model's metadata, else `usual_size`. Fails if the model does not take pictures.
ImageInput image_input_of(const onnx::Model& network, const Profile& profile, const DetectOptions& options,
                          int usual_size);

}  // namespace planish::vision
