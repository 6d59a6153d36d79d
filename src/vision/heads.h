// The conventions by which detectors lay out their outputs: telling which one a model follows, and reading it.
#pragma once

#include "base/tensor.h"
#include "vision/detection.h"
#include "vision/image.h"

namespace planish::vision {

// What a model shows of its head.
struct HeadEvidence {
  std::vector<TensorType> outputs;  // For a batch of frames of this size:
  Size frame;
  int64_t batch = 1;
  int64_t named_classes = 0;  // How many classes its metadata names, if any.
  std::string task;           // From its metadata, if there: "detect", "segment", "pose".
};

// One for each family of detectors; heads.cpp lists them.
struct Head {
  std::string_view name;
  std::string_view layout;  // For errors.
  // How many classes these outputs hold if they are read as this head's; 0 or less if they cannot be.
  int64_t (*classes)(const HeadEvidence& model);
  // Whether the evidence leaves no doubt. Only asked if there are classes.
  bool (*recognises)(const HeadEvidence& model);
  // For image number `item` of the batch: each box whose best class scores over `confidence`, in the frame's pixels.
  std::vector<Detection> (*decode)(std::span<const Tensor> outputs, int64_t item, float confidence);
};

std::span<const Head> all_heads();

// The head called `name`, or with an empty name the one that the evidence shows. Fails, saying what it found and what
// to pass, where the outputs do not fit or could mean more than one thing.
const Head& choose_head(const HeadEvidence& model, std::string_view name);

}  // namespace planish::vision
