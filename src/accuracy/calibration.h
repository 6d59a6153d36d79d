// The ranges that an int8 engine rounds its activations to: measured, or from a cache in TensorRT's format.
#pragma once

#include "accuracy/histogram.h"
#include "accuracy/survey.h"

namespace planish::accuracy {

// Of every tensor that a convolution might read as integers, on any target.
TensorRanges calibrate(const onnx::Model& model, std::span<const Sample> samples, Method method, int threads);

// The format has only signed ranges. Names that the model lacks are passed over; it fails if that is all of them.
TensorRanges read_calibration_cache(const std::string& path, const onnx::Model& model);
std::string calibration_cache_text(const TensorRanges& ranges, Method method);

}  // namespace planish::accuracy
