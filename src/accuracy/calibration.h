// The ranges that an int8 engine rounds its activations to, measured on samples.
#pragma once

#include "accuracy/histogram.h"
#include "accuracy/survey.h"

namespace planish::accuracy {

// Of every tensor that a convolution might read as integers, on any target.
TensorRanges calibrate(const onnx::Model& model, std::span<const Sample> samples, Method method, int threads);

}  // namespace planish::accuracy
