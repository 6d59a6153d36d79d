// Convolutions.
#include "base/math.h"
#include "import/onnx/ops/windows.h"
#include "import/onnx/registry.h"
#include "ir/ops/conv.h"

namespace planish::onnx {
namespace {

void conv(OnnxNode& n) { n.set(convolve(n, n.input(0), n.input(1), n.optional_input(2))); }

// Spreads the elements of an axis `step` apart, with zeros between and after them.
Wire dilate(Wire x, int axis, int64_t step) {
  if (step == 1) return x;
  Shape shape = x.shape();
  shape[axis] *= step;
  return x.unsqueeze(axis + 1).pad(axis + 1, 0, step - 1).reshape(shape);
}

// Output q * stride + r takes only the taps r, r + stride, ... So each phase r is a plain convolution with stride 1,
// the phases are further filters, and their results interleave. No product with an inserted zero is computed.
void conv_transpose(OnnxNode& n) {
  const Wire x = n.input(0);
  Wire w = n.input(1);
  const Window given = declared_window(n, kernel_of(x, w));
  const int rank = given.rank();
  const int64_t groups = n.integer("group", 1);
  if (groups < 1 || x.extent(1) != w.extent(0) || x.extent(1) % groups != 0)
    fail("the input {} does not suit weights {} in {} group(s)", to_string(x.type()), to_string(w.type()), groups);
  const Shape extra = n.ints("output_padding", Shape(rank, 0));
  const Shape wanted = n.ints("output_shape", Shape());
  if (extra.size() != rank || (!wanted.empty() && wanted.size() < rank))
    fail("output_padding and output_shape need an entry for each of {} spatial axes", rank);

  Window window = Window::unit(rank);
  Shape split = {groups, x.extent(1) / groups, w.extent(1)};
  Shape starts;
  Shape extents;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = given.strides[axis];
    const int64_t input = x.extent(axis + 2);
    const int64_t full = element_count({input, stride}) - stride + reach(given, axis) + element_count({extra[axis]});
    int64_t start = given.pads_before[axis];
    int64_t extent = full - start - given.pads_after[axis];
    if (!wanted.empty() || auto_pad(n) >= kSameUpper) {
      extent = wanted.empty() ? input * stride : element_count({wanted[wanted.size() - rank + axis]});
      const int64_t excess = std::max<int64_t>(full - extent, 0);
      start = auto_pad(n) == kSameUpper ? excess / 2 : excess - excess / 2;
    }
    if (extent < 1) fail("its pads leave nothing of axis {}", axis + 2);
    const int64_t taps = ceil_div(reach(given, axis), stride);
    w = dilate(w, axis + 2, given.dilations[axis]);
    w = w.pad(axis + 2, 0, taps * stride - w.extent(axis + 2));
    split.insert(split.end(), {taps, stride});
    window.kernel[axis] = taps;
    const int64_t skipped = std::min(start / stride, taps - 1);
    window.pads_before[axis] = taps - 1 - skipped;
    window.pads_after[axis] = std::max<int64_t>(ceil_div(start + extent, stride) - input, 0);
    starts.push_back(start - skipped * stride);
    extents.push_back(extent);
  }

  // [G, C/G, M/G, (taps, phase)...] to [G, M/G, phases..., C/G, flipped taps...]
  w = w.reshape(split);
  std::vector<int> order = {0, 2};
  for (int axis = 0; axis < rank; ++axis) order.push_back(4 + 2 * axis);
  order.push_back(1);
  for (int axis = 0; axis < rank; ++axis) {
    w = w.flip(3 + 2 * axis);
    order.push_back(3 + 2 * axis);
  }
  const int64_t filters = groups * split[2];
  const int64_t phases = element_count(given.strides);
  w = w.transpose(order).reshape(joined({element_count({filters, phases}), split[1]}, window.kernel));
  std::optional<Wire> bias = n.optional_input(2);
  if (bias) bias = bias->of_shape({filters}, "the bias").repeat(0, phases);

  Wire y = convolve(x, w, bias, window, groups);
  Shape interleaved = {x.extent(0), filters};
  order = {0, 1};
  for (int axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {2 + rank + axis, 2 + axis});
    interleaved.push_back(y.extent(axis + 2) * given.strides[axis]);
  }
  y = y.reshape(joined(joined({x.extent(0), filters}, given.strides), y.extents(2, y.rank())));
  y = y.transpose(order).reshape(interleaved);
  for (int axis = 0; axis < rank; ++axis) y = y.slice(axis + 2, starts[axis], extents[axis]);
  n.set(y);
}

// A depthwise convolution over the input and what came before it.
void causal_conv_with_state(OnnxNode& n) {
  const Wire x = n.input(0).of_rank(3, "the input");
  const int64_t history = n.input(1).extent(2) - 1;
  const Shape state = {x.extent(0), x.extent(1), history};
  const Wire whole = concat({n.has_input(3) ? n.input(3).of_shape(state, "the state") : x.filled(state, 0), x}, 2);
  const Wire y =
      convolve(whole, n.input(1), n.optional_input(2), declared_window(n, kernel_of(x, n.input(1))), x.extent(1));
  n.set(n.choice("activation", {"none", "silu", "swish"}) == 0 ? y : y.call(Fn::kSilu));
  n.set(1, whole.slice(2, x.extent(2), history));
}

}  // namespace

Shape kernel_of(Wire x, Wire weights) {
  if (x.rank() < 3 || weights.rank() != x.rank())
    fail("cannot convolve {} with weights {}: both need the same rank, of 3 or more", to_string(x.type()),
         to_string(weights.type()));
  return weights.extents(2, weights.rank());
}

Wire convolve(Wire x, Wire weights, std::optional<Wire> bias, const Window& window, int64_t groups) {
  if (window.rank() == 1) {
    const Wire row = x.unsqueeze(2);
    if (row.value()->name.empty()) row.value()->name = x.value()->name;  // Calibration knows it by that.
    return convolve(row, weights.unsqueeze(2), bias, with_unit_row(window), groups).pick(2, 0);
  }
  return add(Conv{window, groups}, {x, weights, bias ? *bias : weights.filled({weights.extent(0)}, 0)});
}

Wire convolve(const OnnxNode& n, Wire x, Wire weights, std::optional<Wire> bias) {
  return convolve(x, weights, bias, window_over(n, x.shape(), kernel_of(x, weights)), n.integer("group", 1));
}

Operators convolution_operators() {
  return {
      {"Conv", {conv}},
      {"CausalConvWithState", {causal_conv_with_state}},
      {"ConvTranspose", {conv_transpose}},
  };
}

}  // namespace planish::onnx
