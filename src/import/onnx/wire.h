// A value with its graph, so that lowerings read like NumPy.
#pragma once

#include "ir/build.h"
#include "ir/ops/reduce.h"

namespace planish::onnx {

using Terms = std::span<const Term>;

// A negative axis counts from the end. Each method fails on an axis that the tensor lacks.
class Wire {
 public:
  Wire(planish::Graph& graph, Value* value) : graph_(&graph), value_(value) {}

  Value* value() const { return value_; }
  const TensorType& type() const { return value_->type; }
  DType dtype() const { return value_->dtype(); }
  const Shape& shape() const { return value_->shape(); }
  int rank() const { return value_->rank(); }
  int64_t count() const { return value_->count(); }
  bool is_constant() const { return value_->constant.has_value(); }
  int axis(int64_t axis) const;  // Never negative.
  int64_t extent(int64_t axis) const { return shape()[this->axis(axis)]; }
  Shape extents(int begin, int end) const;

  Wire view(const Layout& layout) const;
  Wire reshape(const Shape& shape) const;
  Wire flatten() const { return reshape({count()}); }
  Wire flatten(int axis) const;  // A matrix, whose columns start at `axis`.
  Wire scalar() const;           // Fails unless there is one element.
  Wire unsqueeze(int64_t axis) const;
  Wire with_rank(int rank) const;  // Adds leading axes.
  // A vector laid along `axis` of a tensor of that rank, so that it broadcasts against it.
  Wire along(int axis, int rank) const;
  Wire transpose(const std::vector<int>& order) const;
  Wire move_axis(int64_t from, int64_t to) const;
  Wire slice(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  Wire pick(int64_t axis, int64_t index) const;  // Drops the axis.
  Wire flip(int64_t axis) const;
  Wire broadcast(const Shape& shape) const;
  Wire repeat(int64_t axis, int64_t times) const;  // Each element, in place: a a b b.
  // With a scalar of this type. A negative amount crops.
  Wire pad(int64_t axis, int64_t before, int64_t after, Wire value) const;
  Wire pad(int64_t axis, int64_t before, int64_t after) const { return pad(axis, before, after, filled({}, 0)); }

  Wire cast(DType dtype) const;
  Wire widened() const;  // A 16-bit float as float32, for sums that would overflow.
  Wire gather(int64_t axis, Wire indices) const;
  Wire reduce(Reduce::Kind kind, const Shape& axes) const;  // The axes stay.
  Wire sum(int64_t axis) const;                             // The axis goes.
  Wire softmax(int64_t axis, bool log = false) const;
  Wire call(Fn fn) const;
  Wire filled(const Shape& shape, double value) const;  // A constant of this element type.

  // Requires that the tensor, which the user knows as `what`, has this rank or shape.
  Wire of_rank(int rank, std::string_view what) const;
  Wire of_shape(const Shape& shape, std::string_view what) const;

  planish::Graph& graph() const { return *graph_; }

 private:
  planish::Graph* graph_;
  Value* value_;
};

using Wires = std::vector<Wire>;

Wires add_node(const Op& op, const Wires& inputs);
inline Wire add(const Op& op, const Wires& inputs) { return add_node(op, inputs)[0]; }
// The Pointwise op that `body` describes, given a term for each input.
Wire map(const Wires& inputs, const std::function<Term(Terms)>& body);
Wire call(Fn fn, Wire a, Wire b);
Wire select(Wire condition, Wire a, Wire b);
Wire concat(const Wires& parts, int64_t axis);
Wire stack(const Wires& parts, int64_t axis);
// As numpy.matmul, plus a bias for each column.
Wire matmul(Wire a, Wire b, std::optional<Wire> bias = std::nullopt);

inline Wire operator+(Wire a, Wire b) { return call(Fn::kAdd, a, b); }
inline Wire operator-(Wire a, Wire b) { return call(Fn::kSub, a, b); }
inline Wire operator*(Wire a, Wire b) { return call(Fn::kMul, a, b); }
inline Wire operator/(Wire a, Wire b) { return call(Fn::kDiv, a, b); }
inline Wire operator<(Wire a, Wire b) { return call(Fn::kLess, a, b); }
// The number is an immediate, so it must not depend on extents: OnnxNode::number() is for those.
Wire operator+(Wire a, double b);
Wire operator*(Wire a, double b);

int normal_axis(int64_t axis, int rank);
Shape axis_range(int begin, int end);
Shape joined(Shape first, const Shape& second);

}  // namespace planish::onnx
