// Pooling, and the ops that undo a window.
#include "import/onnx/ops/index.h"
#include "import/onnx/ops/windows.h"
#include "import/onnx/registry.h"
#include "ir/ops/pool.h"

namespace planish::onnx {
namespace {

Wire pool(Wire x, Pool op) {
  if (op.window.rank() != 1) return add(op, {x});
  op.window = with_unit_row(op.window);
  return add(op, {x.unsqueeze(2)}).pick(2, 0);
}

Window pool_window(OnnxNode& n) { return window_over(n, n.input(0).shape(), n.ints("kernel_shape")); }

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

void max_unpool(OnnxNode& n) {
  const Wire x = n.input(0);
  const Window window = pool_window(n);
  Shape shape = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis)
    shape[axis + 2] = element_count({shape[axis + 2], window.strides[axis]}) - window.strides[axis] +
                      window.kernel[axis] - window.pads_before[axis] - window.pads_after[axis];
  if (n.has_input(2)) shape = n.known_ints(2);
  const Wire positions = n.input(1).of_shape(x.shape(), "the indices");
  n.set(scatter_rows(n, x.filled({element_count(shape), 1}, 0), positions, x, Scatter::Kind::kReplace).reshape(shape));
}

void col2im(OnnxNode& n) {
  const Wire columns = n.input(0).of_rank(3, "the input");
  const Shape image = n.known_ints(1);
  const Window window = window_over(n, joined({1, 1}, image), n.known_ints(2));
  // The pixel of each tap of each block. Those in the padding go to a spare one.
  const int64_t pixels = element_count(image);
  const Wire targets = window_taps(n.iota(pixels).reshape(joined({1, 1}, image)), window, static_cast<double>(pixels));
  const int64_t channels = columns.extent(1) / window.taps();
  columns.of_shape({columns.extent(0), channels * window.taps(), targets.count() / window.taps()}, "the input");
  const int64_t planes = columns.extent(0) * channels;
  const Wire sums = scatter_rows(n, columns.filled({pixels + 1, planes}, 0), targets.move_axis(-1, 0),
                                 columns.reshape({planes, targets.count()}).move_axis(0, 1), Scatter::Kind::kSum);
  n.set(sums.slice(0, 0, pixels).move_axis(0, 1).reshape(joined({columns.extent(0), channels}, image)));
}

}  // namespace

Operators pooling_operators() {
  return {
      {"MaxPool", {max_pool}},
      {"AveragePool", {average_pool}},
      {"LpPool", {lp_pool}},
      {"GlobalAveragePool", {global_pool<Reduce::Kind::kMean>}},
      {"GlobalMaxPool", {global_pool<Reduce::Kind::kMax>}},
      {"GlobalLpPool", {global_lp_pool}},
      {"MaxUnpool",
       {max_unpool, inputs_at(2)},
       "The indices count through output_shape, as in PyTorch and ONNX Runtime."},
      {"Col2Im", {col2im, inputs_at(1, 2)}},
  };
}

}  // namespace planish::onnx
