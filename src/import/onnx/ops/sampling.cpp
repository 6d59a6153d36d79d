// Ops that read an image at computed positions.
#include "import/onnx/limits.h"
#include "import/onnx/ops/windows.h"
#include "import/onnx/registry.h"
#include "ir/ops/roi_pool.h"

namespace planish::onnx {
namespace {

enum Mode { kLinear, kNearest, kCubic };
enum Border { kZeros, kClamp, kReflect };

struct Sampling {
  int mode = kLinear;
  int border = kZeros;
  bool align_corners = false;  // Whether a reflection is about the centres of the outer pixels, not their edges.
};

Term reflected(Term x, Term extent, bool align_corners) {
  const Term low = x.constant(align_corners ? 0 : -0.5);
  const Term span = align_corners ? maximum(extent - 1, 1) : extent;
  return low + span - call(Fn::kAbs, call(Fn::kMod, x - low, span * 2) - span);
}

Term tap_weight(Term distance, int mode) {
  constexpr double kA = -0.75;
  if (mode != kCubic) return mode == kLinear ? 1 - distance : distance.constant(1);
  return select(distance < 1, (distance * (kA + 2) - (kA + 3)) * distance * distance + 1,
                (((distance - 5) * distance + 8) * distance - 4) * kA);
}

// For x [N,C,...] and, for each spatial axis, positions [N,P] in pixels: the samples [N,P,C].
Wire sample(OnnxNode& n, Wire x, const Wires& positions, const Sampling& how) {
  const int taps = how.mode == kCubic ? 4 : how.mode == kLinear ? 2 : 1;
  const DType real = positions[0].dtype();
  const Wire steps = n.iota(taps, real) + (how.mode == kCubic ? -1 : 0);
  const Shape points = positions[0].shape();
  Wire rows = n.iota(x.extent(0)).reshape({x.extent(0), 1, 1});
  Wire weights = steps.filled({1, 1, 1}, 1);
  for (int axis = 0; axis < positions.size(); ++axis) {
    const Wire at = positions[axis].unsqueeze(2);
    const Wire extent = n.number(static_cast<double>(x.extent(axis + 2)), real);
    const Wire tap = at.call(how.mode == kNearest ? Fn::kRound : Fn::kFloor) + steps;
    const Wire index = map({tap, extent}, [&](Terms t) {
      const Term inside = how.border == kReflect ? reflected(t[0], t[1], how.align_corners) : t[0];
      return cast(minimum(maximum(inside, 0), t[1] - 1), DType::kInt64);
    });
    const Wire weight = map({at, tap, extent}, [&](Terms t) {
      const Term full = tap_weight(call(Fn::kAbs, t[0] - t[1]), how.mode);
      return how.border != kZeros ? full : select(call(Fn::kAnd, -1 < t[1], t[1] < t[2]), full, full.constant(0));
    });
    const Shape combined = joined(points, {rows.extent(2) * taps});
    rows = ((rows * n.index(x.extent(axis + 2))).unsqueeze(3) + index.unsqueeze(2)).reshape(combined);
    weights = (weights.unsqueeze(3) * weight.unsqueeze(2)).reshape(combined);
  }
  const Wire pixels = x.move_axis(1, -1).flatten(x.rank() - 1).gather(0, rows);
  return (pixels.cast(real) * weights.unsqueeze(3)).sum(2).cast(x.dtype());
}

void grid_sample(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire grid = n.input(1).widened();
  const int rank = x.rank() - 2;
  if (rank < 1 || grid.rank() != x.rank() || grid.extent(0) != x.extent(0) || grid.extent(-1) != rank)
    fail("the grid {} does not suit the input {}", to_string(grid.shape()), to_string(x.shape()));
  const Sampling how{n.choice("mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"}) % 3,
                     n.choice("padding_mode", {"zeros", "border", "reflection"}), n.flag("align_corners")};
  Wires positions;
  for (int axis = 0; axis < rank; ++axis) {
    const Wire extent = n.number(static_cast<double>(x.extent(axis + 2)), grid.dtype());
    positions.push_back(map({grid.pick(-1, rank - 1 - axis).flatten(1), extent}, [&](Terms t) {
      const Term at = how.align_corners ? (t[0] + 1) / 2 * (t[1] - 1) : ((t[0] + 1) * t[1] - 1) / 2;
      // Mirroring first decides which way a tie rounds.
      return how.border == kReflect && how.mode == kNearest ? reflected(at, t[1], how.align_corners) : at;
    }));
  }
  n.set(sample(n, x, positions, how).move_axis(2, 1).reshape(joined(x.extents(0, 2), grid.extents(1, rank + 1))));
}

void affine_grid(OnnxNode& n) {
  const Shape size = n.known_ints(1);
  if (size.size() < 3) fail("the size {} has no spatial axes", to_string(size));
  require_few_axes(size.size());
  const Shape space(size.begin() + 2, size.end());
  const auto rank = static_cast<int>(space.size());
  const Wire theta = n.input(0).of_shape({size[0], rank, rank + 1}, "theta");
  const bool corners = n.flag("align_corners");
  Wires coordinates;  // x first, and then 1.
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto extent = static_cast<double>(space[axis]);
    const Wire line = n.table({theta.dtype(), {space[axis]}}, [&](int64_t i) {
      return static_cast<double>(corners ? 2 * i : 2 * i + 1) / (corners ? std::max(extent - 1, 1.0) : extent) - 1;
    });
    coordinates.push_back(line.along(axis, rank).broadcast(space));
  }
  coordinates.push_back(theta.filled(space, 1));
  n.set(matmul(stack(coordinates, -1).flatten(rank), theta.move_axis(1, 2))
            .reshape(joined(joined({size[0]}, space), {rank})));
}

// Samples every tap of every window, then multiplies by the weights.
void deform_conv(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire w = n.input(1).of_rank(std::max(x.rank(), 3), "the weights");
  const Window window = window_over(n, x.shape(), w.extents(2, w.rank()));
  const Shape result = window.output_shape(x.shape(), w.extent(0));
  const Shape space(result.begin() + 2, result.end());
  const auto [batch, taps, pixels] = std::array{x.extent(0), window.taps(), element_count(space)};
  const int64_t fields = n.integer("offset_group", 1);
  const int64_t groups = n.integer("group", 1);
  if (fields < 1 || groups < 1 || x.extent(1) % fields != 0 || x.extent(1) % groups != 0 || w.extent(0) % groups != 0)
    fail("the channels cannot form {} groups and {} offset groups", groups, fields);

  const int rank = window.rank();
  const int64_t maps = element_count({batch, fields});
  const Wire offsets = n.input(2).widened().reshape({maps, taps, rank, pixels});
  Wires positions;
  for (int axis = 0; axis < rank; ++axis) {
    const auto line = [&](const Shape& shape, int64_t step, int64_t start) {
      const auto at = [&](int64_t i) { return static_cast<double>(start + i * step); };
      return n.table({offsets.dtype(), {shape[axis]}}, at).along(axis, rank).broadcast(shape).flatten();
    };
    const Wire regular = line(window.kernel, window.dilations[axis], 0).unsqueeze(1) +
                         line(space, window.strides[axis], -window.pads_before[axis]);
    positions.push_back((offsets.pick(2, axis) + regular).flatten(1));
  }
  Wire columns = sample(n, x.reshape(joined({maps, x.extent(1) / fields}, x.extents(2, x.rank()))), positions, {});
  if (n.has_input(4)) columns = columns * n.input(4).reshape({maps, taps * pixels, 1});
  const int64_t depth = element_count({x.extent(1) / groups, taps});
  const Wire y = matmul(w.reshape({groups, w.extent(0) / groups, depth}),
                        columns.move_axis(2, 1).reshape({batch, groups, depth, pixels}))
                     .reshape(result);
  n.set(n.has_input(3) ? y + n.input(3).along(1, y.rank()) : y);
}

void roi_align(OnnxNode& n) {
  const RoiPool op{.kind = n.choice("mode", {"avg", "max"}) == 0 ? RoiPool::Kind::kMean : RoiPool::Kind::kMax,
                   .height = n.integer("output_height", 1),
                   .width = n.integer("output_width", 1),
                   .scale = static_cast<float>(n.real("spatial_scale", 1)),
                   .samples = n.integer("sampling_ratio", 0),
                   .half_pixel = n.opset() >= 16 &&
                                 n.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0};
  n.set(add(op, {n.input(0), n.input(1), n.input(2).cast(DType::kInt64)}));
}

void max_roi_pool(OnnxNode& n) {
  const Shape size = n.ints("pooled_shape");
  if (size.size() != 2) fail("pooled_shape must have 2 entries");
  const RoiPool op{RoiPool::Kind::kWholePixels, size[0], size[1], static_cast<float>(n.real("spatial_scale", 1))};
  n.set(add(op, {n.input(0), n.input(1).slice(1, 1, 4), n.input(1).pick(1, 0).cast(DType::kInt64)}));
}

}  // namespace

Operators sampling_operators() {
  return {
      {"GridSample", {grid_sample}},  {"AffineGrid", {affine_grid, inputs_at(1)}},
      {"DeformConv", {deform_conv}},  {"RoiAlign", {roi_align}},
      {"MaxRoiPool", {max_roi_pool}},
  };
}

}  // namespace planish::onnx
