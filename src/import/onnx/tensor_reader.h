// Tensors in each of the forms that ONNX stores them in.
#pragma once

#include "import/onnx/reader.h"

namespace planish::onnx {

using NamedConstant = std::pair<std::string, Constant>;

// For an element type that Planish lacks, in a file that may well be sound.
class LackingType : public Error {
 public:
  LackingType(const std::string& message, std::string name) : Error(message), tensor(std::move(name)) {}

  std::string tensor;
};

std::optional<DType> dtype_from_code(int64_t code);
// Fails, naming the type, on one that Planish lacks.
DType require_dtype(int64_t code);

// The tensors of one file. Each `message` lies inside it, and errors name the tensor.
class TensorReader {
 public:
  TensorReader(Bytes file, ExternalData external) : file_(std::move(file)), external_(std::move(external)) {}

  NamedConstant dense(std::string_view message);
  NamedConstant sparse(std::string_view message);

 private:
  Bytes file_;
  ExternalData external_;
  // By address and type: tied weights, and those of a function called twice, stay one constant.
  std::map<std::pair<const std::byte*, std::string>, Constant> in_place_;
};

}  // namespace planish::onnx
