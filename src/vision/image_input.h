// What a model wants its pictures to be.
#pragma once

#include "engine/blueprint.h"
#include "vision/image.h"

namespace planish::vision {

// The model's one input, [batch, 3, height, width].
struct ImageInput {
  std::string name;
  DType dtype = DType::kFloat32;
  int64_t batch = 1;  // The fewest pictures that it takes in a run.
  Size limit;         // Pictures are scaled to fit in this.
  Size least;         // They are padded to at least this, which is the limit for an extent that cannot vary,
  int stride = 1;     // and on to a multiple of this.

  // The smallest frame that the model takes and that holds each of these pictures once scaled.
  Size frame_for(std::span<const Image> images) const;
  TensorType type_for(Size frame) const { return {dtype, {batch, Image::kChannels, frame.height, frame.width}}; }
};

// An extent that varies is limited by `size` if that is not 0, else by the shape in the blueprint's profile, else by
// the size in the model's metadata, else by 640. Fails if the model does not take pictures.
ImageInput image_input_of(const Blueprint& blueprint, int size);

}  // namespace planish::vision
