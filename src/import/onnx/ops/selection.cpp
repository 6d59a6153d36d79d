// Sorting, and the ops whose results are as long as the data decides. Those compute a count, and either give a padded
// result or go on once it is known.
#include "import/onnx/limits.h"
#include "import/onnx/ops/index.h"
#include "import/onnx/registry.h"
#include "ir/ops/cumulate.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/top_k.h"

namespace planish::onnx {
namespace {

void top_k(OnnxNode& n) {
  const int64_t axis = n.integer("axis", -1);
  const TopK op{n.has("k") ? n.integer("k") : n.known_int(1), n.flag("largest", true)};
  const Wires results = add_node(op, {n.input(0).move_axis(axis, -1)});
  n.set(0, results[0].move_axis(-1, axis));
  n.set(1, results[1].move_axis(-1, axis));
}

// Leaves the node's outputs to `rest`, whose inputs are the positions of the true flags, their count, and `more`.
void once_counted(OnnxNode& n, Wire flags, void (*rest)(OnnxNode&), const Wires& more) {
  const Wires found = add_node(NonZero{}, {flags.cast(DType::kBool).flatten()});
  std::vector<Var> inputs = {n.hold(found[0]), n.hold(found[1])};
  for (const Wire wire : more) inputs.push_back(n.hold(wire));
  n.defer({rest, inputs_at(1)}, inputs, n.output_vars());
}

Wire true_positions(OnnxNode& n) { return n.input(0).slice(0, 0, n.known_int(1)); }

// The same for one output, which `result` computes from the positions and `more`, and which has their count on `axis`.
template <Wire (*kResult)(OnnxNode& n, Wire positions, const Wires& more)>
void at_true_positions(OnnxNode& n, Wire flags, int axis, const Wires& more) {
  if (flags.count() > kMaxPaddedExtent) {
    const auto rest = [](OnnxNode& later) {
      const Wires all = later.inputs();
      later.set(kResult(later, true_positions(later), {all.begin() + 2, all.end()}));
    };
    return once_counted(n, flags, rest, more);
  }
  const Wires found = add_node(NonZero{}, {flags.cast(DType::kBool).flatten()});
  n.set(kResult(n, found[0], more));
  n.pad_outputs({axis, found[1]});
}

Wire coordinates(OnnxNode& /*n*/, Wire positions, const Wires& strides_and_extents) {
  if (strides_and_extents[0].count() == 1) return positions.unsqueeze(0);
  return map({positions, strides_and_extents[0], strides_and_extents[1]},
             [](Terms t) { return call(Fn::kRem, t[0] / t[1], t[2]); });
}

void non_zero(OnnxNode& n) {
  const Wire x = n.input(0).with_rank(1);
  const TensorType column{DType::kInt64, {x.rank(), 1}};
  at_true_positions<coordinates>(n, x, 1,
                                 {n.table(Tensor::from_integers(column, dense_strides(x.shape()))),
                                  n.table(Tensor::from_integers(column, x.shape()))});
}

// The input, flattened if the node names no axis.
Wire operand(OnnxNode& n) { return n.has("axis") ? n.input(0) : n.input(0).flatten(); }

Wire slices_at(OnnxNode& n, Wire positions, const Wires& x) { return x[0].gather(n.integer("axis", 0), positions); }

void compress(OnnxNode& n) {
  const Wire x = operand(n);
  const int axis = x.axis(n.integer("axis", 0));
  const Wire flags = n.input(1).of_rank(1, "the condition");
  at_true_positions<slices_at>(n, flags.slice(0, 0, std::min(flags.count(), x.extent(axis))), axis, {x});
}

Wire argsort(Wire x) { return add_node(TopK{x.count(), false}, {x})[1]; }

// result[order[i]] = values[i]
Wire unpermuted(OnnxNode& n, Wire values, Wire order) {
  return scatter_rows(n, values.unsqueeze(1), order, values, Scatter::Kind::kReplace).flatten();
}

// Inputs 2 to 4: the tensor, the order that sorts it, and the group of each of its slices.
void unique_groups(OnnxNode& n) {
  const Wire starts = true_positions(n);
  const Wire order = n.input(3);
  Wire first = order.gather(0, starts);
  Wire counts = starts.pad(0, -1, 1, n.index(order.count())) - starts;
  Wire groups = n.input(4);
  if (!n.flag("sorted", true)) {
    const Wire by_appearance = argsort(first);
    first = first.gather(0, by_appearance);
    counts = counts.gather(0, by_appearance);
    groups = unpermuted(n, n.iota(first.count()), by_appearance).gather(0, groups);
  }
  n.set(0, n.input(2).gather(n.integer("axis", 0), first));
  n.set(1, first);
  n.set(2, groups);
  n.set(3, counts);
}

void unique(OnnxNode& n) {
  const Wire x = operand(n);
  const Wire rows = x.move_axis(n.integer("axis", 0), 0).flatten(1);
  // Stable sorts, from the last column to the first, put the rows in lexicographic order.
  Wire order = n.iota(rows.extent(0));
  for (int64_t column = unrolled(rows.extent(1)) - 1; column >= 0; --column)
    order = order.gather(0, argsort(rows.pick(1, column).gather(0, order)));
  const Wire sorted = rows.gather(0, order);
  const Wire differs = call(Fn::kEqual, sorted, sorted.pad(0, 1, -1)).call(Fn::kNot).cast(DType::kInt64);
  const Wire is_new = differs.reduce(Reduce::Kind::kSum, {1}).flatten().cast(DType::kBool);
  const Wire starts = call(Fn::kOr, is_new, n.iota(is_new.count()) < n.index(1));
  once_counted(n, starts, unique_groups,
               {x, order, unpermuted(n, add(Cumulate{}, {starts.cast(DType::kInt64)}) + -1, order)});
}

}  // namespace

Operators selection_operators() {
  return {
      {"TopK", {top_k, inputs_at(1)}},
      {"NonZero", {non_zero}},
      {"Compress", {compress}},
      {"Unique", {unique}},
  };
}

}  // namespace planish::onnx
