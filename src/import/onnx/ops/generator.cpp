// Ops whose results come from attributes and shapes.
#include <algorithm>

#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

TensorType vector_type(DType dtype, size_t count) { return {dtype, {static_cast<int64_t>(count)}}; }

Constant constant_value(const OnnxNode& n) {
  if (n.has("sparse_value")) return n.tensor("sparse_value");
  if (n.has("value_int")) return Constant(Tensor::from_integers({DType::kInt64, {}}, Shape{n.integer("value_int")}));
  if (n.has("value_float")) return Constant(Tensor::from_doubles({}, std::vector{n.real("value_float")}));
  if (n.has("value_ints")) {
    const Shape values = n.ints("value_ints");
    return Constant(Tensor::from_integers(vector_type(DType::kInt64, values.size()), values));
  }
  if (n.has("value_floats")) {
    const std::vector<float> values = n.reals("value_floats");
    const std::vector<double> wide(values.begin(), values.end());
    return Constant(Tensor::from_doubles(vector_type(DType::kFloat32, values.size()), wide));
  }
  if (n.has("value_string") || n.has("value_strings")) fail("strings are not supported");
  return n.tensor("value");
}

void constant(OnnxNode& n) { n.set(n.literal(constant_value(n))); }

void constant_of_shape(OnnxNode& n) {
  const Wire value = n.literal(n.has("value") ? n.tensor("value") : Constant(Tensor::zeros({})));
  const Shape shape = n.known_ints(0);
  element_count(shape);
  n.set(value.scalar().broadcast(shape));
}

// A fact about the shape of input 0. The shape of a weight is the same in every run.
void set_extents(OnnxNode& n, const TensorType& type, const Shape& values) {
  const std::optional<Constant>& source = n.input(0).value()->constant;
  const Tensor tensor = Tensor::from_integers(type, values);
  n.set(source && source->fixed() ? n.literal(Constant(tensor)) : n.table(tensor));
}

void shape(OnnxNode& n) {
  const Wire x = n.input(0);
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = bound(n.integer("start", 0));
  const Shape extents = x.extents(start, std::max(start, bound(n.integer("end", x.rank()))));
  set_extents(n, vector_type(DType::kInt64, extents.size()), extents);
}

void size(OnnxNode& n) { set_extents(n, {DType::kInt64, {}}, {n.input(0).count()}); }

void range(OnnxNode& n) {
  const DType dtype = n.input(0).dtype();
  const double start = n.known_real(0);
  const double step = n.known_real(2);
  if (step == 0) fail("the step is 0");
  if (is_float(dtype)) {
    const auto count = convert<int64_t>(std::ceil((n.known_real(1) - start) / step));
    std::vector<double> values(table_size(std::max<int64_t>(count, 0)));
    for (size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<double>(i) * step;
    return n.set(n.literal(Constant(Tensor::from_doubles(vector_type(dtype, values.size()), values))));
  }
  // Unsigned, so that the distance between any two int64 values is exact.
  const int64_t first = n.known_int(0);
  const int64_t limit = n.known_int(1);
  const uint64_t delta = n.known_int(2);
  if (delta == 0) fail("the step is {}, but the start is an integer: give all three inputs one type", step);
  const uint64_t distance = static_cast<uint64_t>(std::max(first, limit)) - std::min(first, limit);
  const bool is_empty = step > 0 ? limit <= first : limit >= first;
  const uint64_t count = is_empty ? 0 : (distance - 1) / (step > 0 ? delta : -delta) + 1;
  Shape values(table_size(static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX))));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>(first + i * delta);
  n.set(n.literal(Constant(Tensor::from_integers(vector_type(dtype, values.size()), values))));
}

// Column less row, for each element of the last two axes.
Wire diagonal_numbers(OnnxNode& n, Wire x) { return n.iota(x.extent(-1)) - n.iota(x.extent(-2)).unsqueeze(1); }

void eye_like(OnnxNode& n) {
  const Wire x = n.input(0).of_rank(2, "the input");
  const Wire diagonal = n.index(n.integer("k", 0));
  n.set(call(Fn::kEqual, diagonal_numbers(n, x), diagonal).cast(n.dtype("dtype", x.dtype())));
}

void trilu(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire numbers = diagonal_numbers(n, x);
  const Wire k = n.has_input(1) ? n.input(1).scalar() : numbers.filled({}, 0);
  const Wire kept = n.flag("upper", true) ? call(Fn::kLessEqual, k, numbers) : call(Fn::kLessEqual, numbers, k);
  n.set(select(kept, x, x.filled({}, 0)));
}

void one_hot(OnnxNode& n) {
  const int64_t depth = n.known_int(1);
  const Wire indices = n.input(0).cast(DType::kInt64).unsqueeze(n.integer("axis", -1));
  const Wire classes = n.iota(depth).along(indices.axis(n.integer("axis", -1)), indices.rank());
  const Wire values = n.input(2).flatten().of_shape({2}, "the values");
  const Wire from_end = classes - n.index(depth);
  const Wire hot = call(Fn::kOr, call(Fn::kEqual, indices, classes), call(Fn::kEqual, indices, from_end));
  n.set(select(hot, values.pick(0, 1), values.pick(0, 0)));
}

}  // namespace

Operators generator_operators() {
  return {
      {"Constant", {constant}},
      {"ConstantOfShape", {constant_of_shape, inputs_at(0)}},
      {"Shape", {shape}},
      {"Size", {size}},
      {"Range", {range, inputs_at(0, 1, 2)}},
      {"EyeLike", {eye_like}},
      {"Trilu", {trilu}},
      {"OneHot", {one_hot, inputs_at(1)}},
  };
}

}  // namespace planish::onnx
