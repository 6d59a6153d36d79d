// Calibration caches in TensorRT's format, which has only signed ranges.
#pragma once

#include "import/onnx/model.h"
#include "passes/quantization.h"

namespace planish {

// Names that the model lacks are passed over. Layers that get no range give a notice; it fails if that is all of them.
TensorRanges read_calibration_cache(const std::string& path, const onnx::Model& model);
// `from_extremes` only decides which algorithm the first line names.
std::string calibration_cache_text(const TensorRanges& ranges, bool from_extremes);

}  // namespace planish
