// Lowering ops on padded tensors, whose length along one axis is known only on the device.
#pragma once

#include "import/onnx/task.h"

namespace planish::onnx {

// Null for an op that must wait for the lengths of its inputs.
PaddedRule padded_rule_for(std::string_view full_name);

}  // namespace planish::onnx
