// What the ops with a sliding window share.
#pragma once

#include "import/onnx/onnx_node.h"
#include "ir/window.h"

namespace planish::onnx {

// From the strides, dilations, pads and ceil_mode attributes. Fails if they do not suit the kernel.
Window declared_window(const OnnxNode& n, const Shape& kernel);
// The same with auto_pad applied, for an input [N,C,...].
Window window_over(const OnnxNode& n, const Shape& input, const Shape& kernel);

// One spatial axis becomes two, which is what the kernels are tuned for.
Wire convolve(Wire x, Wire weights, std::optional<Wire> bias, const Window& window, int64_t groups);
// With the window and groups that the node's attributes give.
Wire convolve(const OnnxNode& n, Wire x, Wire weights, std::optional<Wire> bias);

}  // namespace planish::onnx
