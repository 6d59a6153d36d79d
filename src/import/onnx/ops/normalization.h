// Layer normalisation, which fused operators use too.
#pragma once

#include "import/onnx/onnx_node.h"

namespace planish::onnx {

struct LayerNorm {
  Wire result;
  Wire mean;
  Wire inverse_deviation;
};

// Over the axes from `axis` onwards.
LayerNorm layer_norm(Wire x, int64_t axis, double epsilon, Wire scale, std::optional<Wire> bias);

}  // namespace planish::onnx
