// Each rule hides the padding where it could matter, lowers the node as usual at full capacity, and says which part of
// the results is real. One that returns false, or fails, leaves the node to wait for the true lengths.
#include "import/onnx/padded.h"

#include <algorithm>
#include <unordered_map>

#include "import/onnx/bounds.h"
#include "import/onnx/limits.h"
#include "import/onnx/onnx_node.h"
#include "ir/ops/non_zero.h"

namespace planish::onnx {
namespace {

// True for the real elements of x; it broadcasts against x.
Wire real_part(OnnxNode& n, Wire x, const Padding& padding) {
  return n.iota(x.extent(padding.axis)).along(padding.axis, x.rank()) < padding.length;
}

// Input `index` with this value in place of its padding.
void fill_padding(OnnxNode& n, int index, double value) {
  const Wire x = n.input(index);
  if (const std::optional<Padding> padding = n.padding(index))
    n.substitute(index, select(real_part(n, x, *padding), x, x.filled({}, value)));
}

bool lower_padded_along(OnnxNode& n, int axis, Wire length) {
  if (!n.lower_plainly()) return false;
  n.pad_outputs({axis, length});
  return true;
}

// The padding of input 0, unless another input has one too.
std::optional<Padding> only_padding(OnnxNode& n) {
  for (int i = 1; i < n.input_count(); ++i)
    if (n.padding(i)) return std::nullopt;
  return n.padding(0);
}

// The padding of all inputs that have one, with axes aligned as broadcasting does. Only a stretched axis may lack it.
std::optional<Padding> shared_padding(OnnxNode& n, bool may_stretch) {
  int rank = 0;
  for (int i = 0; i < n.input_count(); ++i) rank = std::max(rank, n.has_input(i) ? n.input(i).rank() : 0);
  std::optional<Padding> shared;
  int64_t capacity = 0;
  for (int i = 0; i < n.input_count(); ++i) {
    std::optional<Padding> own = n.padding(i);
    if (!own) continue;
    const int64_t extent = n.input(i).extent(own->axis);
    own->axis += rank - n.input(i).rank();
    if (shared && (shared->axis != own->axis || shared->length.value() != own->length.value() || capacity != extent))
      return std::nullopt;
    shared = own;
    capacity = extent;
  }
  for (int i = 0; shared && i < n.input_count(); ++i)
    if (n.has_input(i) && !n.padding(i) && (!may_stretch || n.input(i).with_rank(rank).extent(shared->axis) != 1))
      return std::nullopt;
  return shared;
}

bool element_wise(OnnxNode& n) {
  const std::optional<Padding> padding = shared_padding(n, true);
  if (!padding || !lower_padded_along(n, padding->axis, padding->length)) return false;
  // An input beyond those that the op takes is ignored, and so are its axes.
  for (int i = 0; i < n.input_count(); ++i)
    if (n.has_input(i) && n.input(i).rank() > n.output(0).rank()) return false;
  return true;
}

// For an op that keeps the order of elements: the padded axis is the one that starts and ends where it did.
bool regroup(OnnxNode& n) {
  const std::optional<Padding> padding = only_padding(n);
  if (!padding || !n.lower_plainly()) return false;
  const Wire x = n.input(0);
  const Wire y = n.output(0);
  const bool reshapes = n.op_type() == "Reshape";
  const Shape wanted = n.ints_from(reshapes ? "shape" : "axes", 1).value_or(Shape());
  if (reshapes ? std::ranges::count(wanted, 0) > 0 : wanted.empty()) return false;  // Both look at the true extents.
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (y.extent(axis) != x.extent(padding->axis) || (reshapes && wanted[axis] != -1)) continue;
    if (element_count(y.extents(0, axis)) != element_count(x.extents(0, padding->axis))) continue;
    n.pad_outputs({axis, padding->length});
    return true;
  }
  return false;
}

bool permute(OnnxNode& n) {
  const std::optional<Padding> padding = n.padding(0);
  if (!padding) return false;
  const Wire x = n.input(0);
  const Shape axes = axis_range(0, x.rank());
  const Shape order = n.ints("perm", Shape(axes.rbegin(), axes.rend()));
  const auto place = std::ranges::find_if(order, [&](int64_t axis) { return x.axis(axis) == padding->axis; });
  return lower_padded_along(n, static_cast<int>(place - order.begin()), padding->length);
}

// For an op that works along `axes`, and keeps the rank.
bool across_other_axes(OnnxNode& n, const Shape& axes) {
  const std::optional<Padding> padding = only_padding(n);
  return padding && std::ranges::none_of(axes, [&](int64_t axis) { return n.input(0).axis(axis) == padding->axis; }) &&
         lower_padded_along(n, padding->axis, padding->length);
}

bool split(OnnxNode& n) { return across_other_axes(n, {n.integer("axis", 0)}); }

bool slice_axes(OnnxNode& n) {
  if (n.has_input(3) ? !n.input(3).is_constant() : !n.has("axes")) return false;
  return across_other_axes(n, n.ints_from("axes", 3).value());
}

bool join(OnnxNode& n) {
  const Wires parts = n.inputs();
  const int axis = parts[0].axis(n.integer("axis"));
  if (std::ranges::any_of(parts, [&](Wire part) { return part.rank() != parts[0].rank(); })) return false;
  if (const std::optional<Padding> padding = shared_padding(n, false); padding && padding->axis != axis)
    return lower_padded_along(n, padding->axis, padding->length);

  // Along the padded axis, the real elements move to the front.
  Wires flags;
  for (int i = 0; i < n.input_count(); ++i) {
    const std::optional<Padding> padding = n.padding(i);
    if (padding && padding->axis != axis) return false;
    const Wire places = n.iota(parts[i].extent(axis));
    flags.push_back(places < (padding ? padding->length : n.index(places.count())));
  }
  const Wires real = add_node(NonZero{}, {concat(flags, 0)});
  n.set(concat(parts, axis).gather(axis, real[0]));
  n.pad_outputs({axis, real[1]});
  return true;
}

bool gather(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire indices = n.input(1);
  const int axis = x.axis(n.integer("axis", 0));
  const std::optional<Padding> table = n.padding(0);
  const std::optional<Padding> picks = n.padding(1);
  if (!picks) {
    return table && table->axis != axis &&
           lower_padded_along(n, table->axis + (table->axis > axis ? indices.rank() - 1 : 0), table->length);
  }
  if ((table && table->axis != axis) || x.extent(axis) == 0 || !is_signed_integer(indices.dtype())) return false;
  if (const std::optional<Bounds> bounds = bounds_of(indices.value());
      !bounds || !bounds->within(0, x.extent(axis) - 1)) {
    const Wire extent = table ? table->length : n.index(x.extent(axis));
    n.substitute(1, map({real_part(n, indices, *picks), indices.cast(DType::kInt64), extent},
                        [](Terms t) { return select(t[0], select(t[1] < 0, t[1] + t[2], t[1]), t[1].constant(0)); }));
  }
  return lower_padded_along(n, axis + picks->axis, picks->length);
}

bool gather_nd(OnnxNode& n) {
  const std::optional<Padding> picks = n.padding(1);
  if (!picks || n.padding(0) || n.input(0).count() == 0 || n.integer("batch_dims", 0) != 0) return false;
  if (picks->axis == n.input(1).rank() - 1) return false;
  fill_padding(n, 1, 0);
  return lower_padded_along(n, picks->axis, picks->length);
}

bool non_zero(OnnxNode& n) {
  fill_padding(n, 0, 0);
  return n.lower_plainly();
}

bool shape(OnnxNode& n) {
  const std::optional<Padding> padding = n.padding(0);
  if (!padding || n.has("start") || n.has("end") || !n.lower_plainly()) return false;
  const Wire is_padded = call(Fn::kEqual, n.iota(n.input(0).rank()), n.index(padding->axis));
  n.set(select(is_padded, padding->length, n.output(0)));
  return true;
}

// Input `index` is a count that may be known only on the device. Puts its upper bound in its place, and returns it.
std::optional<Wire> bounded_count(OnnxNode& n, int index, int64_t most) {
  const Wire count = n.input(index);
  const std::optional<Bounds> bounds = bounds_of(count.value());
  if (count.count() != 1 || n.padding(index) || !bounds || bounds->low < 0) return std::nullopt;
  n.substitute(index, n.index(std::min(bounds->high, most)).cast(count.dtype()).reshape(count.shape()));
  return count.scalar().cast(DType::kInt64);
}

bool range(OnnxNode& n) {
  const auto is = [&](int index, double value) {
    return n.input(index).is_constant() && !n.padding(index) && n.known_real(index) == value;
  };
  const std::optional<Wire> length = is(0, 0) && is(2, 1) ? bounded_count(n, 1, INT64_MAX) : std::nullopt;
  return length && lower_padded_along(n, 0, *length);
}

// For ConstantOfShape and Expand, whose last input is a shape. One of its extents may be known only by its bounds.
bool fill_shape(OnnxNode& n) {
  const int last = n.input_count() - 1;
  const Wire wanted = n.input(last).of_rank(1, "the shape");
  if (n.padding(0) || n.padding(last) || wanted.count() > kMaxRank) return false;
  Shape largest;
  Shape varying;
  for (int axis = 0; axis < wanted.count(); ++axis) {
    const std::optional<Bounds> bounds = bounds_of(wanted.value(), axis);
    if (!bounds || bounds->low < 0) return false;
    largest.push_back(bounds->high);
    if (!bounds->single()) varying.push_back(axis);
  }
  if (varying.size() != 1) return false;
  const Wire x = (last > 0 ? n.input(0) : wanted.filled({}, 0)).with_rank(static_cast<int>(wanted.count()));
  const int axis = x.axis(varying[0] - wanted.count());
  n.substitute(last, n.table(Tensor::from_integers(wanted.type(), largest)));
  return x.extent(axis) == 1 && lower_padded_along(n, axis, wanted.pick(0, varying[0]).cast(DType::kInt64));
}

bool top_k(OnnxNode& n) {
  const Wire x = n.input(0);
  const int axis = x.axis(n.integer("axis", -1));
  const std::optional<Padding> padding = n.padding(0);
  if (!n.has_input(1) || (padding && (padding->axis != axis || !is_float(x.dtype())))) return false;
  const std::optional<Wire> k = bounded_count(n, 1, x.extent(axis));
  if (!k) return false;
  fill_padding(n, 0, n.flag("largest", true) ? -INFINITY : NAN);  // Among equals, the real ones come first.
  const Wire length = padding ? padding->length : n.index(x.extent(axis));
  if (!lower_padded_along(n, axis, call(Fn::kMin, *k, length))) return false;
  const auto check = [](OnnxNode& rest) {
    if (rest.known_int(0) > 0) fail("k is {} more than there are elements", rest.known_int(0));
  };
  n.defer({check, inputs_at(0)}, {n.hold(map({*k, length}, [](Terms t) { return maximum(t[0] - t[1], 0); }))}, {});
  return true;
}

bool non_max_suppression(OnnxNode& n) {
  const std::optional<Padding> boxes = n.padding(0);
  const std::optional<Padding> scores = n.padding(1);
  if (!n.has_input(2) || n.padding(3) || n.padding(4) || boxes.has_value() != scores.has_value()) return false;
  if (boxes && scores && (boxes->axis != 1 || scores->axis != 2 || boxes->length.value() != scores->length.value()))
    return false;
  fill_padding(n, 1, -INFINITY);
  if (n.input(2).is_constant()) return !n.padding(2) && n.lower_plainly();
  const std::optional<Wire> most = bounded_count(n, 2, INT64_MAX);
  if (!most || element_count(n.input(1).extents(0, 2)) != 1 || !n.lower_plainly()) return false;
  const std::optional<Padding> kept = n.output_padding(0);
  if (kept) n.pad_outputs({0, call(Fn::kMin, kept->length, *most)});
  return kept.has_value();
}

}  // namespace

PaddedRule padded_rule_for(std::string_view full_name) {
  static const std::unordered_map<std::string_view, PaddedRule> rules = [] {
    std::unordered_map<std::string_view, PaddedRule> all = {
        {"Reshape", regroup},
        {"Squeeze", regroup},
        {"Unsqueeze", regroup},
        {"Transpose", permute},
        {"Split", split},
        {"Slice", slice_axes},
        {"Concat", join},
        {"Gather", gather},
        {"GatherND", gather_nd},
        {"NonZero", non_zero},
        {"Shape", shape},
        {"Range", range},
        {"ConstantOfShape", fill_shape},
        {"Expand", fill_shape},
        {"TopK", top_k},
        {"NonMaxSuppression", non_max_suppression},
    };
    for (const char* name : {"Identity",  "Cast",        "Abs",
                             "Neg",       "Not",         "Floor",
                             "Ceil",      "Round",       "Sqrt",
                             "Exp",       "Log",         "Tanh",
                             "Sigmoid",   "Relu",        "Add",
                             "Sub",       "Mul",         "Div",
                             "Mod",       "Pow",         "Min",
                             "Max",       "Sum",         "And",
                             "Or",        "Xor",         "Equal",
                             "Less",      "LessOrEqual", "Greater",
                             "Clip",      "Where",       "GreaterOrEqual",
                             "Reciprocal"})
      all.emplace(name, element_wise);
    return all;
  }();
  const auto rule = rules.find(full_name);
  return rule == rules.end() ? nullptr : rule->second;
}

}  // namespace planish::onnx
