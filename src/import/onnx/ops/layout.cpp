// Ops that rearrange elements: nearly all are views.
#include <algorithm>
#include <numeric>

#include "base/math.h"
#include "import/onnx/limits.h"
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

Shape required_ints(OnnxNode& n, std::string_view attribute, int index) {
  return n.has(attribute) ? n.ints(attribute) : n.known_ints(index);
}

// Never negative, and no two the same.
std::vector<int> distinct_axes(const Shape& axes, int rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    if (std::count(result.begin(), result.end(), normal_axis(axis, rank)) > 0)
      fail("the axes {} repeat one", to_string(axes));
    result.push_back(normal_axis(axis, rank));
  }
  return result;
}

void identity(OnnxNode& n) { n.set(0, n.variable(n.input_var(0))); }

void reshape_to(OnnxNode& n) {
  const Wire x = n.input(0);
  const Shape given = required_ints(n, "shape", 1);
  Shape shape = given;
  for (int axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 0 && !n.flag("allowzero")) shape[axis] = x.extent(axis);
  if (const auto free = std::find(shape.begin(), shape.end(), -1); free != shape.end()) {
    *free = 1;
    const int64_t rest = std::count(shape.begin(), shape.end(), -1) > 0 ? 0 : element_count(shape);
    if (rest == 0 || x.count() % rest != 0)
      fail("cannot reshape {} ({} elements) to {}", to_string(x.shape()), x.count(), to_string(given));
    *free = x.count() / rest;
  }
  n.set(x.reshape(shape));
}

void flatten(OnnxNode& n) {
  const Wire x = n.input(0);
  const int64_t axis = n.integer("axis", 1);
  n.set(x.flatten(axis == x.rank() ? x.rank() : x.axis(axis)));
}

void squeeze(OnnxNode& n) {
  const Wire x = n.input(0);
  const Shape axes = n.ints_from("axes", 1).value_or(Shape());
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    if (x.extent(axis) != 1) fail("cannot squeeze axis {} of {}: its extent is not 1", axis, to_string(x.type()));
    shape[x.axis(axis)] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  n.set(x.reshape(shape));
}

void unsqueeze(OnnxNode& n) {
  Shape shape = n.input(0).shape();
  const Shape given = required_ints(n, "axes", 1);
  require_few_axes(shape.size() + given.size());
  std::vector<int> axes = distinct_axes(given, static_cast<int>(shape.size() + given.size()));
  std::sort(axes.begin(), axes.end());
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  n.set(n.input(0).reshape(shape));
}

void permute(OnnxNode& n) {
  const Wire x = n.input(0);
  const Shape axes = axis_range(0, x.rank());
  const Shape order = n.ints("perm", Shape(axes.rbegin(), axes.rend()));
  if (order.size() != x.rank()) fail("the permutation {} does not suit {}", to_string(order), to_string(x.type()));
  n.set(x.transpose(distinct_axes(order, x.rank())));
}

void expand(OnnxNode& n) {
  const Shape shape = n.known_ints(1);
  element_count(shape);
  n.set(n.input(0).broadcast(broadcast_shapes(n.input(0).shape(), shape)));
}

void tile(OnnxNode& n) {
  const Wire x = n.input(0);
  const Shape repeats = n.known_ints(1);
  if (repeats.size() != x.rank()) fail("the repeats {} do not suit {}", to_string(repeats), to_string(x.type()));
  const Strides strides = dense_strides(x.shape());
  Layout layout;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    layout.shape.insert(layout.shape.end(), {repeats[axis], x.extent(axis)});
    layout.strides.insert(layout.strides.end(), {0, strides[axis]});
    shape.push_back(element_count({repeats[axis], x.extent(axis)}));
  }
  n.set(x.view(layout).reshape(shape));
}

void slice_axes(OnnxNode& n) {
  const Wire x = n.input(0);
  const Shape starts = required_ints(n, "starts", 1);
  const Shape ends = required_ints(n, "ends", 2);
  const std::vector<int> axes =
      distinct_axes(n.ints_from("axes", 3).value_or(axis_range(0, static_cast<int>(starts.size()))), x.rank());
  const Shape steps = n.has_input(4) ? n.known_ints(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    fail("the starts, ends, axes and steps differ in length");
  Layout layout = Layout::dense(x.shape());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = x.extent(axes[i]);
    const int64_t step = std::clamp(steps[i], -kMaxElements, kMaxElements);
    if (step == 0) fail("the step along axis {} is 0", axes[i]);
    const int64_t highest = step > 0 ? extent : extent - 1;
    const auto bound = [&](int64_t index, int64_t lowest) {
      return std::min(std::max(index < 0 ? index + extent : index, lowest), highest);
    };
    const int64_t start = bound(starts[i], 0);
    const int64_t distance = step > 0 ? bound(ends[i], 0) - start : start - bound(ends[i], -1);
    layout = layout.sliced(axes[i], start, ceil_div(std::max<int64_t>(distance, 0), std::abs(step)), step);
  }
  n.set(x.view(layout));
}

void split(OnnxNode& n) {
  const Wire x = n.input(0);
  const int axis = x.axis(n.integer("axis", 0));
  const int64_t extent = x.extent(axis);
  Shape sizes = n.ints_from("split", 1).value_or(Shape());
  if (sizes.empty()) {
    sizes.assign(n.output_count(), ceil_div(extent, n.output_count()));
    if (n.opset() >= 18) sizes.back() = extent - sizes[0] * (n.output_count() - 1);
  }
  const bool fit = std::all_of(sizes.begin(), sizes.end(), [&](int64_t size) { return size >= 0 && size <= extent; });
  if (!fit || sizes.size() != n.output_count() || std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != extent)
    fail("cannot split axis {} of {} into {} parts of sizes {}", axis, to_string(x.type()), n.output_count(),
         to_string(sizes));
  int64_t start = 0;
  for (int i = 0; i < n.output_count(); start += sizes[i++]) n.set(i, x.slice(axis, start, sizes[i]));
}

void join(OnnxNode& n) {
  Wires parts = n.inputs();
  // PyTorch lets an empty vector join tensors of any rank.
  const auto is_placeholder = [](Wire part) { return part.shape() == Shape{0}; };
  if (!std::all_of(parts.begin(), parts.end(), is_placeholder)) std::erase_if(parts, is_placeholder);
  n.set(concat(parts, n.opset() < 4 ? n.integer("axis", 1) : n.integer("axis")));
}

int64_t block_size(const OnnxNode& n) {
  const int64_t size = n.integer("blocksize");
  if (size < 1 || size > 1 << 16) fail("the block size {} is out of range", size);
  return size;
}

void depth_to_space(OnnxNode& n) {
  const Wire x = n.input(0).of_rank(4, "the input");
  const int64_t b = block_size(n);
  const auto [batch, channels, height, width] =
      std::array{x.extent(0), x.extent(1) / (b * b), x.extent(2), x.extent(3)};
  const Wire y = n.choice("mode", {"DCR", "CRD"}) == 0
                     ? x.reshape({batch, b, b, channels, height, width}).transpose({0, 3, 4, 1, 5, 2})
                     : x.reshape({batch, channels, b, b, height, width}).transpose({0, 1, 4, 2, 5, 3});
  n.set(y.reshape({batch, channels, height * b, width * b}));
}

void space_to_depth(OnnxNode& n) {
  const Wire x = n.input(0).of_rank(4, "the input");
  const int64_t b = block_size(n);
  const auto [batch, channels, height, width] = std::array{x.extent(0), x.extent(1), x.extent(2) / b, x.extent(3) / b};
  const Wire y = x.reshape({batch, channels, height, b, width, b}).transpose({0, 3, 5, 1, 2, 4});
  n.set(y.reshape({batch, channels * b * b, height, width}));
}

enum PadMode { kConstant, kEdge, kReflect, kWrap };

// Pads with the tensor's own elements. Cropping comes first.
Wire pad_from_inside(OnnxNode& n, Wire input, int axis, int64_t before, int64_t after, int mode) {
  const Wire x = input.pad(axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  if (before <= 0 && after <= 0) return x;
  const int64_t extent = x.extent(axis);
  if (extent == 0) fail("axis {} is empty, so there is nothing to pad it with", axis);
  before = table_size(std::max<int64_t>(before, 0));
  const int64_t period = mode == kWrap ? extent : std::max<int64_t>(2 * extent - 2, 1);
  const TensorType type{DType::kInt64, {before + extent + table_size(std::max<int64_t>(after, 0))}};
  return x.gather(axis, n.table(type, [&](int64_t index) {
    const int64_t phase = ((index - before) % period + period) % period;
    const int64_t source = phase < extent ? phase : period - phase;
    return static_cast<double>(mode == kEdge ? std::clamp<int64_t>(index - before, 0, extent - 1) : source);
  }));
}

void pad(OnnxNode& n) {
  Wire x = n.input(0);
  const Shape pads = required_ints(n, n.opset() < 2 ? "paddings" : "pads", 1);
  const std::vector<int> axes = distinct_axes(n.has_input(3) ? n.known_ints(3) : axis_range(0, x.rank()), x.rank());
  if (pads.size() != 2 * axes.size()) fail("the pads {} do not suit {} axes", to_string(pads), axes.size());
  const int mode = n.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const bool has_value = n.has_input(2) && n.input(2).count() > 0;
  const Wire value = has_value ? n.input(2).scalar() : x.filled({}, n.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t after = pads[i + axes.size()];
    x = mode == kConstant ? x.pad(axes[i], pads[i], after, value)
                          : pad_from_inside(n, x, axes[i], pads[i], after, mode);
  }
  n.set(x);
}

void center_crop_pad(OnnxNode& n) {
  Wire x = n.input(0);
  const Shape shape = n.known_ints(1);
  const Shape axes = n.ints("axes", axis_range(0, x.rank()));
  if (shape.size() != axes.size()) fail("the shape {} does not suit {} axes", to_string(shape), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t change = element_count({shape[i]}) - x.extent(axes[i]);
    x = x.pad(axes[i], change / 2, change - change / 2);
  }
  n.set(x);
}

}  // namespace

Operators layout_operators() {
  return {
      {"Identity", {identity}},
      {"Reshape", {reshape_to, inputs_at(1)}},
      {"Flatten", {flatten}},
      {"Squeeze", {squeeze, inputs_at(1)}},
      {"Unsqueeze", {unsqueeze, inputs_at(1)}},
      {"Transpose", {permute}},
      {"Expand", {expand, inputs_at(1)}},
      {"Tile", {tile, inputs_at(1)}},
      {"Slice", {slice_axes, inputs_at(1, 2, 3, 4)}},
      {"Split", {split, inputs_at(1)}},
      {"Concat", {join}},
      {"DepthToSpace", {depth_to_space}},
      {"SpaceToDepth", {space_to_depth}},
      {"Pad", {pad, inputs_at(1, 3)}},
      {"CenterCropPad", {center_crop_pad, inputs_at(1)}},
  };
}

}  // namespace planish::onnx
