#include "import/onnx/ops/windows.h"

#include "base/math.h"
#include "import/onnx/limits.h"

namespace planish::onnx {
namespace {

// Padding lets a window be of any size, whatever the sizes of the tensors.
void require_few_reads(const Window& window, const Shape& input) {
  double reads = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t room = input[axis + 2] + window.pads_before[axis] + window.pads_after[axis] - reach(window, axis);
    const int64_t places = std::max<int64_t>(room, 0) / window.strides[axis] + 1;
    reads *= static_cast<double>(places) * static_cast<double>(window.kernel[axis]);
  }
  if (reads > static_cast<double>(work_limits.window_reads))
    fail("its windows ({}) read {:.0f} elements of each channel, and the limit is {}", to_string(window), reads,
         work_limits.window_reads);
}

}  // namespace

int auto_pad(const OnnxNode& n) { return n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}); }

int64_t reach(const Window& window, int axis) { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }

Window with_unit_row(const Window& window) {
  return {joined({1}, window.kernel),      joined({1}, window.strides),    joined({1}, window.dilations),
          joined({0}, window.pads_before), joined({0}, window.pads_after), window.ceil_mode};
}

Window declared_window(const OnnxNode& n, const Shape& kernel) {
  const auto rank = static_cast<int>(kernel.size());
  const auto listed = [&](std::string_view name, int count, int64_t fallback) {
    const Shape values = n.ints(name, Shape());
    if (!values.empty() && values.size() != count)
      fail("the {} {} do not suit a kernel of {}", name, to_string(values), to_string(kernel));
    return values.empty() ? Shape(count, fallback) : values;
  };
  const Shape pads = auto_pad(n) == kNotSet ? listed("pads", 2 * rank, 0) : Shape(2 * kernel.size(), 0);
  Window window{kernel,
                listed("strides", rank, 1),
                listed("dilations", rank, 1),
                {pads.begin(), pads.begin() + rank},
                {pads.begin() + rank, pads.end()},
                n.flag("ceil_mode")};
  window.output_shape(Shape(rank + 2, INT64_MAX / 4), 1);  // Checks the ranges.
  return window;
}

Window window_over(const OnnxNode& n, const Shape& input, const Shape& kernel) {
  if (kernel.empty() || input.size() != kernel.size() + 2)
    fail("the kernel {} needs an input with {} axes, not {}", to_string(kernel), kernel.size() + 2, to_string(input));
  require_few_axes(input.size());
  element_count(input);  // That of Col2Im is only a list of numbers.
  Window window = declared_window(n, kernel);
  const int mode = auto_pad(n);
  for (int axis = 0; mode >= kSameUpper && axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t extent = input[axis + 2];
    const int64_t total = std::max<int64_t>(round_up(extent, stride) - stride + reach(window, axis) - extent, 0);
    window.pads_before[axis] = mode == kSameUpper ? total / 2 : total - total / 2;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  require_few_reads(window, input);
  return window;
}

Wire window_taps(Wire x, const Window& window, double border) {
  const Shape output = window.output_shape(x.shape(), x.extent(1));
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t span = (output[axis + 2] - 1) * window.strides[axis] + reach(window, axis);
    const int64_t before = window.pads_before[axis];
    x = x.pad(axis + 2, before, span - before - x.extent(axis + 2), x.filled({}, border));
  }
  Layout layout{joined(output, window.kernel), dense_strides(x.shape())};
  for (int axis = 0; axis < window.rank(); ++axis) {
    layout.strides.push_back(layout.strides[axis + 2] * window.dilations[axis]);
    layout.strides[axis + 2] *= window.strides[axis];
  }
  return x.view(layout).reshape(joined(output, {window.taps()}));
}

}  // namespace planish::onnx
