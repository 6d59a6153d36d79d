// Tensors and attributes as text.
#pragma once

#include "view/trace.h"

namespace planish::view {

std::string type_text(const TensorFact& fact);           // "float32 1×≤300×4"
std::string type_text(const onnx::ValueInfo& declared);  // "float32 batch×3×?×?"
std::string tensor_text(const TensorFact& fact);         // With the values of a small constant: "int64 3 = [1, 3, -1]"
std::string attribute_text(const onnx::Attribute& attribute);
// The attributes that tell most about a node, for its box: "3×3 /2", "axis 1".
std::string gist_of(const onnx::Node& node);

}  // namespace planish::view
