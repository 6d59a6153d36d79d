// Resize and Upsample. Modes and coordinate rules end here, as tables of indices and weights.
#include "ir/ops/resize.h"

#include <algorithm>

#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

enum Mode { kNearest, kLinear, kCubic };
enum Mapping { kHalfPixel, kSymmetric, kPyTorch, kCorners, kAsymmetric, kCrop, kTensorFlowNearest };
enum Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil };

struct Axis {
  int number = 0;
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
  int mapping = kAsymmetric;
  double crop_start = 0;
  double crop_end = 1;

  // Where output `index` lies in the input.
  template <class Real>
  Real source(int64_t index) const {
    const auto x = static_cast<Real>(index);
    const auto ratio = static_cast<Real>(scale);
    const auto last_in = static_cast<Real>(from - 1);
    const auto last_out = static_cast<Real>(to - 1);
    const Real half = 0.5;
    const Real centred = (x + half) / ratio - half;
    switch (mapping) {
      case kHalfPixel: return centred;
      case kSymmetric: return centred + (last_in + 1 - (last_out + 1) / ratio) / 2;
      case kPyTorch: return to > 1 ? centred : 0;
      case kCorners: return to > 1 ? x * last_in / last_out : 0;
      case kTensorFlowNearest: return (x + half) / ratio;
      case kCrop: return (crop_start + (crop_end - crop_start) * (to > 1 ? x / last_out : half)) * last_in;
      default: return x / ratio;
    }
  }
  int64_t clamp(double index) const { return std::clamp<int64_t>(convert<int64_t>(index), 0, from - 1); }
};

bool is_legacy(const OnnxNode& n) { return n.op_type() == "Upsample" || n.opset() < 11; }

bool is_given(OnnxNode& n, int index) { return n.has_input(index) && n.input(index).count() > 0; }

void apply_scales(std::vector<Axis>& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) fail("there are {} scales for {} axes", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!(scales[i] > 0)) fail("the scale {} is not positive", scales[i]);
    axes[i].scale = scales[i];
    // In float32, where 10 * 0.7 is 7.
    axes[i].to = convert<int64_t>(static_cast<float>(axes[i].from) * static_cast<float>(scales[i]));
    if (scales[i] == 1) axes[i].to = axes[i].from;
  }
}

void apply_sizes(const OnnxNode& n, std::vector<Axis>& axes, const Shape& sizes) {
  if (sizes.size() != axes.size()) fail("the sizes {} do not suit {} axes", to_string(sizes), axes.size());
  enum { kStretch, kNotLarger, kNotSmaller };
  const int policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  double common = policy == kNotLarger ? INFINITY : 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].to = sizes[i];
    axes[i].scale = axes[i].from > 0 ? static_cast<double>(sizes[i]) / static_cast<double>(axes[i].from) : 1;
    common = policy == kNotLarger ? std::min(common, axes[i].scale) : std::max(common, axes[i].scale);
  }
  if (policy == kStretch) return;
  for (Axis& axis : axes) {
    axis.scale = common;
    axis.to = convert<int64_t>(std::round(common * static_cast<double>(axis.from)));
  }
}

// Those that change, in ascending order.
std::vector<Axis> resized_axes(OnnxNode& n) {
  const Wire x = n.input(0);
  const int mapping = is_legacy(n)
                          ? kAsymmetric
                          : n.choice("coordinate_transformation_mode",
                                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                      "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"});
  std::vector<Axis> axes;
  for (const int64_t axis : n.ints("axes", axis_range(0, x.rank())))
    axes.push_back({.number = x.axis(axis), .from = x.extent(axis), .mapping = mapping});
  if (mapping == kCrop && is_given(n, 1)) {
    const std::vector<double> roi = n.known(1).doubles();
    if (roi.size() != 2 * axes.size()) fail("the roi has {} values for {} axes", roi.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].crop_start = roi[i];
      axes[i].crop_end = roi[i + axes.size()];
    }
  }
  if (n.has("scales")) {
    const std::vector<float> scales = n.reals("scales");
    apply_scales(axes, {scales.begin(), scales.end()});
  } else if (is_given(n, 3)) {
    if (n.op_type() == "Upsample") fail("it takes scales, not sizes: use Resize");
    apply_sizes(n, axes, n.known_ints(3));
  } else {
    apply_scales(axes, n.known(is_legacy(n) ? 1 : 2).doubles());
  }
  std::erase_if(axes,
                [](const Axis& a) { return a.to == a.from && a.scale == 1 && a.crop_start == 0 && a.crop_end == 1; });
  std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) { return a.number < b.number; });
  for (size_t i = 0; i < axes.size(); ++i) {
    if (table_size(axes[i].to) > 0 && axes[i].from == 0) fail("cannot enlarge axis {}, which is empty", axes[i].number);
    if (i > 0 && axes[i].number == axes[i - 1].number) fail("the axes repeat {}", axes[i].number);
  }
  return axes;
}

Shape nearest_indices(const OnnxNode& n, const Axis& axis) {
  int rounding = axis.scale < 1 ? kCeil : kFloor;
  if (!is_legacy(n)) rounding = n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  Shape indices(axis.to);
  for (int64_t i = 0; i < axis.to; ++i) {
    // In float32, so that a position on a boundary falls as it does in PyTorch and ONNX Runtime.
    const double x = axis.source<float>(i);
    const double rounded[] = {std::ceil(x - 0.5), std::floor(x + 0.5), std::floor(x), std::ceil(x)};
    indices[i] = axis.clamp(rounded[rounding]);
  }
  return indices;
}

bool repeats_each(const Shape& indices, const Axis& axis) {
  if (axis.to == 0 || axis.to % axis.from != 0) return false;
  for (int64_t i = 0; i < axis.to; ++i)
    if (indices[i] != i / (axis.to / axis.from)) return false;
  return true;
}

Wire nearest(OnnxNode& n, Wire x, const std::vector<Axis>& axes) {
  Shape repeats(x.rank(), 1);
  for (const Axis& axis : axes) {
    const Shape indices = nearest_indices(n, axis);
    if (repeats_each(indices, axis)) {
      repeats[axis.number] = axis.to / axis.from;
    } else {
      x = x.gather(axis.number, n.table(Tensor::from_integers({DType::kInt32, {axis.to}}, indices)));
    }
  }
  Layout layout;
  Shape shape = x.shape();
  const Strides strides = dense_strides(shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    layout.shape.push_back(shape[axis]);
    layout.strides.push_back(strides[axis]);
    if (repeats[axis] == 1) continue;
    layout.shape.push_back(repeats[axis]);
    layout.strides.push_back(0);
    shape[axis] *= repeats[axis];
  }
  return x.view(layout).reshape(shape);
}

double filter(int mode, double distance, double a) {
  if (mode == kLinear) return std::max(1 - distance, 0.0);
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

Wires interpolation_tables(OnnxNode& n, const Axis& axis, int mode) {
  const double narrowing = n.flag("antialias") && axis.to > 0 ? std::min(axis.scale, 1.0) : 1;
  const int64_t radius = table_size(convert<int64_t>(std::ceil((mode == kLinear ? 1 : 2) / narrowing)));
  const int64_t taps = 2 * radius;
  const double coefficient = n.real("cubic_coeff_a", -0.75F);
  const bool inside_only = n.flag("exclude_outside");
  Shape indices(table_size(axis.to * taps));
  std::vector<double> weights(indices.size());
  for (int64_t i = 0; i < axis.to; ++i) {
    const auto x = axis.source<double>(i);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double position = std::floor(x) + static_cast<double>(tap + 1 - radius);
      const int64_t index = indices[i * taps + tap] = axis.clamp(position);
      if (inside_only && static_cast<double>(index) != position) continue;
      total += weights[i * taps + tap] = filter(mode, std::abs(position - x) * narrowing, coefficient);
    }
    for (int64_t tap = 0; tap < taps && total != 0; ++tap) weights[i * taps + tap] /= total;
  }
  return {n.table(Tensor::from_integers({DType::kInt32, {axis.to, taps}}, indices)),
          n.table(Tensor::from_doubles({DType::kFloat32, {axis.to, taps}}, weights))};
}

Wire interpolate(OnnxNode& n, Wire x, const std::vector<Axis>& axes, int mode) {
  Resize op;
  Wires inputs = {x};
  for (const Axis& axis : axes) {
    op.axes.push_back(axis.number);
    for (const Wire table : interpolation_tables(n, axis, mode)) inputs.push_back(table);
  }
  return axes.empty() ? x : add(op, inputs);
}

void resize(OnnxNode& n) {
  const std::vector<Axis> axes = resized_axes(n);
  const int mode = n.text("mode", "") == "bilinear" ? kLinear : n.choice("mode", {"nearest", "linear", "cubic"});
  Wire y = mode == kNearest ? nearest(n, n.input(0), axes) : interpolate(n, n.input(0), axes, mode);
  for (const Axis& axis : axes) {
    if (axis.mapping != kCrop) continue;
    const Wire inside = n.table({DType::kBool, {axis.to}}, [&](int64_t i) {
      return axis.source<float>(i) >= 0 && axis.source<float>(i) <= static_cast<float>(axis.from - 1);
    });
    y = select(inside.along(axis.number, y.rank()), y, y.filled({}, n.real("extrapolation_value", 0)));
  }
  n.set(y);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize",
       {resize, inputs_at(1, 2, 3)},
       "With align_corners and scales, the corners are those of the whole-numbered output, as in PyTorch and ONNX "
       "Runtime."},
      {"Upsample", {resize, inputs_at(1)}},
  };
}

}  // namespace planish::onnx
