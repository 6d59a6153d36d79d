// The conventions by which detectors take pictures and lay out their outputs, and telling which one a model follows.
// import/onnx/ops/heads.cpp decodes them.
#pragma once

#include "vision/evidence.h"

namespace planish::vision {

struct Preprocessing {
  enum class Range : uint8_t { kUnit, kBytes, kImageNet };  // 0 to 1; 0 to 255; that data set's mean and deviation.
  Fit fit = Fit::kLetterbox;
  Range range = Range::kUnit;
  int size = 640;  // For a model that takes any.
  bool bgr = false;
};

// One for each family of detectors; heads.cpp lists them.
struct Head {
  std::string_view name;
  std::string_view layout;  // For errors.
  Preprocessing preprocessing;
  // The outputs read as this head's, if they can be.
  std::optional<onnx::Tail> (*read)(const HeadEvidence& model);
  // Whether the evidence leaves no doubt about that reading.
  bool (*recognises)(const HeadEvidence& model, const onnx::Tail& tail);
};

std::span<const Head> all_heads();
const Head& head_named(std::string_view name);  // Fails if there is none.

// As the head called `name`, or with an empty name as the one that the evidence shows. Fails, saying what it found and
// what to pass, where the outputs do not fit or could mean more than one thing.
onnx::Tail read_head(const HeadEvidence& model, std::string_view name);

}  // namespace planish::vision
