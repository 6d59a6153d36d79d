// Tensors in each of the forms that ONNX stores them in.
#pragma once

#include "import/onnx/reader.h"

namespace planish::onnx {

using NamedConstant = std::pair<std::string, Constant>;

std::optional<DType> dtype_from_code(int64_t code);
// Fails, naming the type, on one that Planish lacks.
DType require_dtype(int64_t code);

// `message` lies inside `file`. Errors name the tensor.
NamedConstant read_dense_tensor(std::string_view message, const Bytes& file, const ExternalData& external);
NamedConstant read_sparse_tensor(std::string_view message, const Bytes& file, const ExternalData& external);

}  // namespace planish::onnx
