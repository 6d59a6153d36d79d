// A model in protobuf's text format.
#pragma once

#include "import/onnx/model.h"

namespace planish::cli {

// Without `weights`, only the smallest tensors have their elements.
std::string model_text(const onnx::Model& model, bool weights);

}  // namespace planish::cli
