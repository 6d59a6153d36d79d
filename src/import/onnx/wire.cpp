#include "import/onnx/wire.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/concat.h"
#include "ir/ops/gather.h"
#include "ir/ops/matmul.h"
#include "ir/ops/softmax.h"

namespace planish::onnx {
namespace {

std::vector<Value*> values_of(const Wires& wires) {
  std::vector<Value*> values;
  for (const Wire wire : wires) values.push_back(wire.value());
  return values;
}

Shape without(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

}  // namespace

int normal_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("a tensor of rank {} has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape axis_range(int begin, int end) {
  Shape axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

int Wire::axis(int64_t axis) const { return normal_axis(axis, rank()); }

Shape Wire::extents(int begin, int end) const {
  if (begin < 0 || begin > end || end > rank()) fail("{} has too few axes", to_string(type()));
  return {shape().begin() + begin, shape().begin() + end};
}

Wire Wire::view(const Layout& layout) const { return {graph(), planish::view(graph(), value_, layout)}; }

Wire Wire::reshape(const Shape& shape) const { return {graph(), planish::reshape(graph(), value_, shape)}; }

Wire Wire::flatten(int axis) const {
  return reshape({element_count(extents(0, axis)), element_count(extents(axis, rank()))});
}

Wire Wire::scalar() const {
  if (count() != 1) fail("a single value is needed where \"{}\" is {}", value_->name, to_string(type()));
  return reshape({});
}

Wire Wire::unsqueeze(int64_t axis) const {
  Shape result = shape();
  result.insert(result.begin() + normal_axis(axis, rank() + 1), 1);
  return reshape(result);
}

Wire Wire::with_rank(int rank) const { return reshape(joined(Shape(std::max(rank - this->rank(), 0), 1), shape())); }

Wire Wire::along(int axis, int rank) const {
  Shape result(rank, 1);
  result[normal_axis(axis, rank)] = count();
  return reshape(result);
}

Wire Wire::transpose(const std::vector<int>& order) const {
  PLANISH_ASSERT(order.size() == rank());
  return {graph(), planish::transpose(graph(), value_, order)};
}

Wire Wire::move_axis(int64_t from, int64_t to) const {
  Shape order = without(axis_range(0, rank()), axis(from));
  order.insert(order.begin() + axis(to), axis(from));
  return transpose({order.begin(), order.end()});
}

Wire Wire::slice(int64_t axis, int64_t start, int64_t count, int64_t step) const {
  const auto inside = [&](int64_t index) { return index >= 0 && index < extent(axis); };
  if (count != 0 && (count < 0 || !inside(start) || count > extent(axis) || !inside(start + (count - 1) * step)))
    fail("axis {} of {} is too short for {} elements from index {}", this->axis(axis), to_string(type()), count, start);
  return {graph(), planish::slice(graph(), value_, this->axis(axis), start, count, step)};
}

Wire Wire::pick(int64_t axis, int64_t index) const {
  if (index < -extent(axis) || index >= extent(axis))
    fail("the index {} is out of range for axis {} of {}", index, this->axis(axis), to_string(type()));
  const int dropped = this->axis(axis);
  const Layout row = Layout::dense(shape()).sliced(dropped, index < 0 ? index + extent(axis) : index, 1);
  return view({without(row.shape, dropped), without(row.strides, dropped), row.offset});
}

Wire Wire::flip(int64_t axis) const { return slice(axis, extent(axis) - 1, extent(axis), -1); }

Wire Wire::broadcast(const Shape& shape) const { return {graph(), planish::broadcast(graph(), value_, shape)}; }

Wire Wire::repeat(int64_t axis, int64_t times) const {
  if (times == 1) return *this;
  const int at = this->axis(axis);
  Layout layout = Layout::dense(shape());
  layout.shape.insert(layout.shape.begin() + at + 1, times);
  layout.strides.insert(layout.strides.begin() + at + 1, 0);
  const Wire repeated = view(layout);
  Shape result = shape();
  result[at] *= times;
  return repeated.reshape(result);
}

Wire Wire::pad(int64_t axis, int64_t before, int64_t after, Wire value) const {
  const int64_t length = extent(axis);
  if (std::min(before, after) < -kMaxElements || std::max(before, after) > kMaxElements || length + before + after < 0)
    fail("cannot pad axis {} of {} by {} and {}", this->axis(axis), to_string(type()), before, after);
  const int64_t total = length + before + after;
  const int64_t leading = std::clamp<int64_t>(before, 0, total);
  const int64_t start = std::clamp<int64_t>(-before, 0, length);
  const int64_t kept = std::min(length - start, total - leading);
  const auto border = [&](int64_t width) {
    Shape result = shape();
    result[this->axis(axis)] = width;
    return value.broadcast(result);
  };
  Wires parts = {slice(axis, start, kept)};
  if (leading > 0) parts.insert(parts.begin(), border(leading));
  if (total > leading + kept) parts.push_back(border(total - leading - kept));
  return concat(parts, axis);
}

Wire Wire::cast(DType dtype) const { return {graph(), planish::cast(graph(), value_, dtype)}; }

Wire Wire::widened() const { return computes_as_float32(dtype()) ? cast(DType::kFloat32) : *this; }

Wire Wire::gather(int64_t axis, Wire indices) const { return add(Gather{this->axis(axis)}, {*this, indices}); }

Wire Wire::reduce(Reduce::Kind kind, const Shape& axes) const {
  Reduce op{kind};
  for (const int64_t each : axes) op.axes.push_back(axis(each));
  std::sort(op.axes.begin(), op.axes.end());
  op.axes.erase(std::unique(op.axes.begin(), op.axes.end()), op.axes.end());
  return axes.empty() ? *this : add(op, {*this});
}

Wire Wire::sum(int64_t axis) const {
  return reduce(Reduce::Kind::kSum, {axis}).reshape(without(shape(), this->axis(axis)));
}

Wire Wire::softmax(int64_t axis, bool log) const { return add(Softmax{this->axis(axis), log}, {*this}); }

Wire Wire::call(Fn fn) const {
  return map({*this}, [&](Terms x) { return planish::call(fn, x[0]); });
}

Wire Wire::filled(const Shape& shape, double value) const {
  element_count(shape);
  return {graph(), planish::filled(graph(), {dtype(), shape}, value)};
}

Wire Wire::of_rank(int rank, std::string_view what) const {
  if (this->rank() != rank) fail("{} must have {} axes, but is {}", what, rank, to_string(type()));
  return *this;
}

Wire Wire::of_shape(const Shape& shape, std::string_view what) const {
  if (this->shape() != shape) fail("{} must have the shape {}, but is {}", what, to_string(shape), to_string(type()));
  return *this;
}

Wires add_node(const Op& op, const Wires& inputs) {
  Wires outputs;
  for (Value* output : inputs[0].graph().add_node(op, values_of(inputs)))
    outputs.emplace_back(inputs[0].graph(), output);
  return outputs;
}

Wire map(const Wires& inputs, const std::function<Term(Terms)>& body) {
  return {inputs[0].graph(), pointwise(inputs[0].graph(), values_of(inputs), body)};
}

Wire call(Fn fn, Wire a, Wire b) {
  return map({a, b}, [&](Terms x) { return planish::call(fn, x[0], x[1]); });
}

Wire select(Wire condition, Wire a, Wire b) {
  return map({condition, a, b}, [](Terms x) { return planish::select(x[0], x[1], x[2]); });
}

Wire concat(const Wires& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  const int at = parts[0].axis(axis);
  return parts.size() == 1 ? parts[0] : add(Concat{at}, parts);
}

Wire stack(const Wires& parts, int64_t axis) {
  Wires rows;
  for (const Wire part : parts) rows.push_back(part.unsqueeze(axis));
  return concat(rows, axis);
}

Wire matmul(Wire a, Wire b, std::optional<Wire> bias) {
  if (a.rank() == 0 || b.rank() == 0) fail("cannot multiply {} by {}", to_string(a.type()), to_string(b.type()));
  if (b.rank() == 1) return matmul(a, b.unsqueeze(1), bias).pick(-1, 0);
  if (a.rank() == 1) return matmul(a.unsqueeze(0), b, bias).pick(-2, 0);
  const Shape columns = {b.extent(-1)};
  return add(MatMul{}, {a.with_rank(b.rank()), b.with_rank(a.rank()),
                        bias ? bias->of_shape(columns, "the bias").cast(a.dtype()) : a.filled(columns, 0)});
}

Wire operator+(Wire a, double b) {
  return map({a}, [&](Terms x) { return x[0] + b; });
}

Wire operator*(Wire a, double b) {
  return b == 1 ? a : map({a}, [&](Terms x) { return x[0] * b; });
}

}  // namespace planish::onnx
