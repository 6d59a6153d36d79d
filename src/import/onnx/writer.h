// Writes a model as standard ONNX.
#pragma once

#include "import/onnx/model.h"

namespace planish::onnx {

struct ExternalPlace {
  std::string location;
  int64_t offset = 0;
};

// Stores a tensor's elements outside the model and says where, or declines.
using PlaceTensor = std::function<std::optional<ExternalPlace>(const Constant& tensor)>;

// The serialised ModelProto. Fails past protobuf's limit of 2 GiB.
std::string write_model(const Model& model, const PlaceTensor& place = {});

}  // namespace planish::onnx
