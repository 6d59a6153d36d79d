// Traces the inputs of a node that failed back to the model's inputs and constants, and says what may mend it.
#pragma once

#include "import/onnx/task.h"

namespace planish::onnx {

// Lines to follow the error. Each of `inputs` is a tensor with a value.
std::string diagnose(const Node& node, std::span<const Variable> inputs, const Lowering::State& state);

}  // namespace planish::onnx
