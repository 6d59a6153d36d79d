// Reads ONNX files in place: weights stay in the mapped file until something asks for them.
#pragma once

#include "import/onnx/model.h"

namespace planish::onnx {

// The contents of the external data file at `location`. Fails with the cause.
using ExternalData = std::function<Bytes(const std::string& location)>;

// The files in the folder of the model at `path`, and no others.
ExternalData files_beside(const std::string& path);

// Bytes::map_file, with advice where `path` is the folder of a TensorFlow SavedModel.
Bytes map_model_file(const std::string& path);

// Errors name the file and the cause; for a file of another kind, they say how to get an ONNX model from it.
Model read_model(const std::string& path);
// `name` stands for the file in errors. Without `external`, a model with external data is refused.
Model read_model(const Bytes& bytes, const std::string& name, const ExternalData& external = {});

// As it is written: functions stay as they are, and what Planish has no use for is kept.
Model read_for_editing(const Bytes& bytes, const std::string& name, const ExternalData& external = {});

// A serialised TensorProto, as in the .pb files of ONNX's test data.
Constant read_tensor(const Bytes& bytes);

}  // namespace planish::onnx
