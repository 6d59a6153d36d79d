// Convolution and pooling.
#include "base/math.h"
#include "import/onnx/ops/windows.h"
#include "import/onnx/registry.h"
#include "ir/ops/conv.h"
#include "ir/ops/pool.h"

namespace planish::onnx {
namespace {

enum AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

int auto_pad(const OnnxNode& n) { return n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}); }

int64_t reach(const Window& window, int axis) { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }

Window with_unit_row(const Window& window) {
  return {joined({1}, window.kernel),      joined({1}, window.strides),    joined({1}, window.dilations),
          joined({0}, window.pads_before), joined({0}, window.pads_after), window.ceil_mode};
}

Shape kernel_of(Wire x, Wire weights) {
  if (x.rank() < 3 || weights.rank() != x.rank())
    fail("cannot convolve {} with weights {}: both need the same rank, of 3 or more", to_string(x.type()),
         to_string(weights.type()));
  return weights.extents(2, weights.rank());
}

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

Wire pool(Wire x, Pool op) {
  if (op.window.rank() != 1) return add(op, {x});
  op.window = with_unit_row(op.window);
  return add(op, {x.unsqueeze(2)}).pick(2, 0);
}

Window pool_window(OnnxNode& n) { return window_over(n, n.input(0).shape(), n.ints("kernel_shape")); }

// The taps of each window of x [N,C,...], on a new last axis; padding reads as `border`.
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

// The position in x of the first tap that holds each window's maximum.
Wire winner_positions(OnnxNode& n, Wire x, Wire maxima, const Window& window) {
  constexpr auto kNowhere = static_cast<double>(kMaxElements);
  const Wire positions = window_taps(n.iota(x.count()).reshape(x.shape()), window, kNowhere);
  const Wire wins = call(Fn::kEqual, window_taps(x, window, 0), maxima.unsqueeze(-1));
  const Wire first =
      select(wins, positions, positions.filled({}, kNowhere)).reduce(Reduce::Kind::kMin, {-1}).pick(-1, 0);
  if (!n.flag("storage_order")) return first;
  Layout column_major = Layout::dense(x.shape());
  for (int axis = 2; axis < x.rank(); ++axis) column_major.strides[axis] = element_count(x.extents(2, axis));
  return n.iota(x.count()).view(column_major).flatten().gather(0, first);
}

void max_pool(OnnxNode& n) {
  const Window window = pool_window(n);
  const Wire maxima = pool(n.input(0), {Pool::Kind::kMax, window});
  n.set(maxima);
  if (n.wants(1)) n.set(1, winner_positions(n, n.input(0), maxima, window));
}

void average_pool(OnnxNode& n) {
  n.set(pool(n.input(0), {Pool::Kind::kMean, pool_window(n), n.flag("count_include_pad")}));
}

Wire raised(Wire x, double exponent) {
  return map({x}, [&](Terms t) { return call(Fn::kPow, call(Fn::kAbs, t[0]), t[0].constant(exponent)); });
}

void lp_pool(OnnxNode& n) {
  const double p = n.real("p", 2);
  const Wire powers = window_taps(raised(n.input(0).widened(), p), pool_window(n), 0);
  n.set(raised(powers.sum(-1), 1 / p).cast(n.input(0).dtype()));
}

template <Reduce::Kind kKind>
void global_pool(OnnxNode& n) {
  n.set(n.input(0).reduce(kKind, axis_range(2, n.input(0).rank())));
}

void global_lp_pool(OnnxNode& n) {
  const Wire x = n.input(0);
  const double p = n.real("p", 2);
  n.set(raised(raised(x.widened(), p).reduce(Reduce::Kind::kSum, axis_range(2, x.rank())), 1 / p).cast(x.dtype()));
}

}  // namespace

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
  Window window = declared_window(n, kernel);
  const int mode = auto_pad(n);
  for (int axis = 0; mode >= kSameUpper && axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t extent = input[axis + 2];
    const int64_t total = std::max<int64_t>(round_up(extent, stride) - stride + reach(window, axis) - extent, 0);
    window.pads_before[axis] = mode == kSameUpper ? total / 2 : total - total / 2;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

Wire convolve(Wire x, Wire weights, std::optional<Wire> bias, const Window& window, int64_t groups) {
  if (window.rank() == 1)
    return convolve(x.unsqueeze(2), weights.unsqueeze(2), bias, with_unit_row(window), groups).pick(2, 0);
  return add(Conv{window, groups}, {x, weights, bias ? *bias : weights.filled({weights.extent(0)}, 0)});
}

Wire convolve(const OnnxNode& n, Wire x, Wire weights, std::optional<Wire> bias) {
  return convolve(x, weights, bias, window_over(n, x.shape(), kernel_of(x, weights)), n.integer("group", 1));
}

Operators convolution_operators() {
  return {
      {"Conv", {conv}},
      {"ConvTranspose", {conv_transpose}},
      {"MaxPool", {max_pool}},
      {"AveragePool", {average_pool}},
      {"LpPool", {lp_pool}},
      {"GlobalAveragePool", {global_pool<Reduce::Kind::kMean>}},
      {"GlobalMaxPool", {global_pool<Reduce::Kind::kMax>}},
      {"GlobalLpPool", {global_lp_pool}},
  };
}

}  // namespace planish::onnx
