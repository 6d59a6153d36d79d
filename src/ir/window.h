// The sliding window of a convolution or a pooling.
#pragma once

#include "base/shape.h"

namespace planish {

// Each member has an entry for each spatial axis. Tap t of output i reads i * stride - pad_before + t * dilation.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;
  bool ceil_mode = false;  // Keep a last window that overhangs the padding, if it starts before that padding.

  static Window unit(int rank);  // One tap, stride 1, no padding.
  int rank() const { return static_cast<int>(kernel.size()); }
  int64_t taps() const { return element_count(kernel); }
  // The shape of the result for an input [N,C,...]. Fails if the window is malformed or does not fit.
  Shape output_shape(const Shape& input, int64_t channels) const;
  bool operator==(const Window&) const = default;
};

std::string to_string(const Window& window);

}  // namespace planish
