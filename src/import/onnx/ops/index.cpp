// Ops that read or write at indices.
#include "import/onnx/ops/index.h"

#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

constexpr int64_t kMostCheckedIndices = 1 << 16;

void gather(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire indices = n.input(1);
  const int axis = x.axis(n.integer("axis", 0));
  if (indices.is_constant() && indices.count() <= kMostCheckedIndices && !is_float(indices.dtype())) {
    const Shape values = n.known_ints(1);
    for (const int64_t index : values)
      if (index < -x.extent(axis) || index >= x.extent(axis))
        fail("the index {} is out of range for axis {} of {}", index, axis, to_string(x.type()));
    if (values.size() == 1) {
      const Shape shape = joined(joined(x.extents(0, axis), indices.shape()), x.extents(axis + 1, x.rank()));
      return n.set(x.pick(axis, values[0]).reshape(shape));
    }
  }
  n.set(x.gather(axis, indices));
}

// index * stride, where a negative index counts from the end. One that is out of range lands outside any tensor.
Wire offset_along(OnnxNode& n, Wire indices, int64_t extent, int64_t stride) {
  if (!is_signed_integer(indices.dtype())) fail("indices must be int32 or int64, not {}", to_string(indices.type()));
  return map({indices.cast(DType::kInt64), n.index(extent), n.index(stride)}, [](Terms t) {
    const Term index = select(t[0] < 0, t[0] + t[1], t[0]);
    return select(call(Fn::kAnd, -1 < index, index < t[1]), index * t[2], index.constant(kMaxElements));
  });
}

// The row-major position in x of each element that `indices` picks along `axis`.
Wire element_positions(OnnxNode& n, Wire x, Wire indices, int axis) {
  indices.of_rank(x.rank(), "the indices");
  const Strides strides = dense_strides(x.shape());
  Wire positions = offset_along(n, indices, x.extent(axis), strides[axis]);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    if (indices.extent(other) > x.extent(other)) fail("the indices are longer than the data along axis {}", other);
    positions = positions + (n.iota(indices.extent(other)) * n.index(strides[other])).along(other, x.rank());
  }
  return positions;
}

// x as rows, and the row that each coordinate tuple on the last axis of `indices` names.
struct Rows {
  Wire table;
  Wire numbers;
  Shape picked;  // The shape of all the rows named.
};

Rows rows_at(OnnxNode& n, Wire x, Wire indices, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= indices.rank() || batch_axes + indices.extent(-1) > x.rank())
    fail("the indices {} do not suit data {}", to_string(indices.shape()), to_string(x.shape()));
  const int64_t end = batch_axes + indices.extent(-1);
  const auto batch = static_cast<int>(batch_axes);
  const Shape tuples = indices.extents(0, indices.rank() - 1);
  const Strides strides = dense_strides(x.extents(0, static_cast<int>(end)));
  Wire numbers = n.index(0).broadcast(tuples);
  for (int axis = 0; axis < end; ++axis) {
    const Wire index =
        axis < batch ? n.iota(tuples[axis]).along(axis, indices.rank() - 1) : indices.pick(-1, axis - batch);
    const Wire offset = offset_along(n, index, x.extent(axis), strides[axis]);
    numbers = axis == 0 ? offset.broadcast(tuples) : numbers + offset;
  }
  return {x.flatten(static_cast<int>(end)), numbers, joined(tuples, x.extents(static_cast<int>(end), x.rank()))};
}

Scatter::Kind reduction(const OnnxNode& n) {
  return static_cast<Scatter::Kind>(n.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

void gather_elements_op(OnnxNode& n) { n.set(gather_elements(n, n.input(0), n.input(1), n.integer("axis", 0))); }

void gather_nd(OnnxNode& n) {
  const Rows rows = rows_at(n, n.input(0), n.input(1), n.integer("batch_dims", 0));
  n.set(rows.table.gather(0, rows.numbers).reshape(rows.picked));
}

void scatter_elements(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire positions = element_positions(n, x, n.input(1), x.axis(n.integer("axis", 0)));
  const Wire updates = n.input(2).of_shape(positions.shape(), "the updates");
  n.set(scatter_rows(n, x.flatten(x.rank()), positions, updates, reduction(n)).reshape(x.shape()));
}

void scatter_nd(OnnxNode& n) {
  const Rows rows = rows_at(n, n.input(0), n.input(1), 0);
  const Wire updates = n.input(2).of_shape(rows.picked, "the updates");
  n.set(scatter_rows(n, rows.table, rows.numbers, updates, reduction(n)).reshape(n.input(0).shape()));
}

// Each place in the cache reads the update that lands on it, if there is one.
void tensor_scatter(OnnxNode& n) {
  const Wire cache = n.input(0);
  const Wire update = n.input(1);
  const int axis = cache.axis(n.integer("axis", -2));
  if (update.count() == 0) return n.set(cache);
  Wire source = n.iota(cache.extent(axis)).along(axis, cache.rank());
  if (n.has_input(2)) source = source - n.input(2).along(0, cache.rank());
  if (n.choice("mode", {"linear", "circular"}) == 1) source = call(Fn::kMod, source, n.index(cache.extent(axis)));
  const Wire clamped =
      map({source, n.index(update.extent(axis) - 1)}, [](Terms t) { return minimum(maximum(t[0], 0), t[1]); });
  const Wire written = gather_elements(n, update, clamped.broadcast(cache.shape()), axis);
  n.set(select(call(Fn::kEqual, source, clamped), written, cache));
}

void reverse_sequence(OnnxNode& n) {
  const Wire x = n.input(0);
  const int time = x.axis(n.integer("time_axis", 0));
  const Wire steps = n.iota(x.extent(time)).along(time, x.rank());
  const Wire lengths = n.input(1).along(x.axis(n.integer("batch_axis", 1)), x.rank());
  const Wire source = map({steps, lengths}, [](Terms t) { return select(t[0] < t[1], t[1] - 1 - t[0], t[0]); });
  n.set(gather_elements(n, x, source.broadcast(x.shape()), time));
}

}  // namespace

Wire gather_elements(OnnxNode& n, Wire x, Wire indices, int64_t axis) {
  return x.flatten().gather(0, element_positions(n, x, indices, x.axis(axis)));
}

Wire scatter_rows(OnnxNode& n, Wire data, Wire rows, Wire updates, Scatter::Kind kind) {
  rows = rows.cast(DType::kInt64).flatten();
  updates = updates.reshape({rows.count(), data.extent(1)});
  if (kind != Scatter::Kind::kReplace || !rows.is_constant()) return add(Scatter{kind}, {data, rows, updates});
  // As in `y[..., 0:2] = ...`: where each row comes from is a constant too, and a Gather needs no second pass.
  const Wire numbers = n.iota(data.extent(0) + rows.count()).unsqueeze(1);
  const Wire sources =
      add(Scatter{kind}, {numbers.slice(0, 0, data.extent(0)), rows, numbers.slice(0, data.extent(0), rows.count())});
  return concat({data, updates}, 0).gather(0, sources.flatten());
}

Operators index_operators() {
  return {
      {"Gather", {gather}},
      {"GatherElements", {gather_elements_op}},
      {"GatherND", {gather_nd}},
      {"Scatter", {scatter_elements}},
      {"ScatterElements", {scatter_elements}},
      {"ScatterND", {scatter_nd}},
      {"TensorScatter", {tensor_scatter}},
      {"ReverseSequence", {reverse_sequence}},
  };
}

}  // namespace planish::onnx
