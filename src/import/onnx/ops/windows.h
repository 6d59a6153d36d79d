// What the ops with a sliding window share.
#pragma once

#include "import/onnx/onnx_node.h"
#include "ir/window.h"

namespace planish::onnx {

enum AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

int auto_pad(const OnnxNode& n);
int64_t reach(const Window& window, int axis);  // From the first tap to the last.
Window with_unit_row(const Window& window);     // For an input with another axis, of extent 1, before the others.

// From the strides, dilations, pads and ceil_mode attributes. Fails if they do not suit the kernel.
Window declared_window(const OnnxNode& n, const Shape& kernel);
// The same with auto_pad applied, for an input [N,C,...].
Window window_over(const OnnxNode& n, const Shape& input, const Shape& kernel);
// The taps of each window of x [N,C,...], on a new last axis; padding reads as `border`.
Wire window_taps(Wire x, const Window& window, double border);

Shape kernel_of(Wire x, Wire weights);  // Fails unless their ranks suit a convolution.
// One spatial axis becomes two, which is what the kernels are tuned for.
Wire convolve(Wire x, Wire weights, std::optional<Wire> bias, const Window& window, int64_t groups);
// With the window and groups that the node's attributes give.
Wire convolve(const OnnxNode& n, Wire x, Wire weights, std::optional<Wire> bias);

}  // namespace planish::onnx
