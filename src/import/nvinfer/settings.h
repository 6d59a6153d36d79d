// What an nvinfer config says of pictures, classes and thresholds, as the metadata that `detect` reads.
#pragma once

#include "import/nvinfer/config.h"
#include "import/onnx/model.h"

namespace planish::nvinfer {

// A key that is absent has DeepStream's default, so that the results are DeepStream's.
void write_settings(Config& config, onnx::Model& model);

}  // namespace planish::nvinfer
