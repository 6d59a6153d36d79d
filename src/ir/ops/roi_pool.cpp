#include "ir/ops/roi_pool.h"

#include <algorithm>

namespace planish {
namespace {

using Kind = RoiPool::Kind;

struct Tap {
  int64_t index;
  double weight;
  auto operator<=>(const Tap&) const = default;
};

// Sampling is separable: along one axis, each cell of a region reads these taps.
using Cells = std::vector<std::vector<Tap>>;

constexpr int64_t kMostSamples = 1 << 12;  // Bounds the time that a region of absurd size takes.

// The same result from at most two taps a pixel: a mean needs the sum of its weights, a maximum the least and greatest.
std::vector<Tap> merged(std::vector<Tap> taps, Kind kind) {
  std::sort(taps.begin(), taps.end());
  std::vector<Tap> result;
  for (const Tap& tap : taps) {
    const size_t kept = kind == Kind::kMean ? 1 : 2;
    if (result.size() < kept || result[result.size() - kept].index != tap.index) {
      result.push_back(tap);
    } else {
      result.back().weight = kind == Kind::kMean ? result.back().weight + tap.weight : tap.weight;
    }
  }
  return result;
}

Cells bilinear_cells(const RoiPool& op, float low, float high, int64_t count, int64_t extent) {
  const float start = low * op.scale - (op.half_pixel ? 0.5F : 0);
  const float length = high * op.scale - (op.half_pixel ? 0.5F : 0) - start;
  const float cell = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(count);
  const int64_t samples = std::min(op.samples > 0 ? op.samples : convert<int64_t>(std::ceil(cell)), kMostSamples);
  Cells cells(count);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t sample = 0; sample < samples; ++sample) {
      const auto per_cell = static_cast<double>(samples);
      double at = start + cell * (static_cast<double>(i) + (static_cast<double>(sample) + 0.5) / per_cell);
      const bool inside = at >= -1 && at <= static_cast<double>(extent);
      const double weight = !inside ? 0 : op.kind == Kind::kMean ? 1 / per_cell : 1;
      at = inside ? std::clamp(at, 0.0, static_cast<double>(extent - 1)) : 0;
      const auto below = static_cast<int64_t>(at);
      const double fraction = at - std::floor(at);
      cells[i].push_back({below, weight * (1 - fraction)});
      cells[i].push_back({std::min(below + 1, extent - 1), weight * fraction});
    }
    cells[i] = merged(std::move(cells[i]), op.kind);
  }
  return cells;
}

Cells whole_pixel_cells(const RoiPool& op, float low, float high, int64_t count, int64_t extent) {
  const float start = std::round(low * op.scale);
  const float cell = std::max(std::round(high * op.scale) - start + 1, 1.0F) / static_cast<float>(count);
  const auto bound = [&](float offset) { return std::clamp<int64_t>(convert<int64_t>(start + offset), 0, extent); };
  Cells cells(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t end = bound(std::ceil(static_cast<float>(i + 1) * cell));
    for (int64_t at = bound(std::floor(static_cast<float>(i) * cell)); at < end; ++at) cells[i].push_back({at, 1});
  }
  return cells;
}

double pool_cell(Kind kind, const double* plane, int64_t width, const std::vector<Tap>& rows,
                 const std::vector<Tap>& columns) {
  double result = kind == Kind::kMean || rows.empty() || columns.empty() ? 0 : -INFINITY;
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const double term = row.weight * column.weight * plane[row.index * width + column.index];
      result = kind == Kind::kMean ? result + term : std::max(result, term);
    }
  }
  return result;
}

}  // namespace

std::string RoiPool::attributes() const {
  constexpr std::string_view kKinds[] = {"mean", "max", "whole pixels"};
  return fmt::format("{} {}x{} scale {} samples {}{}", kKinds[static_cast<int>(kind)], height, width, scale, samples,
                     half_pixel ? " half pixel" : "");
}

std::vector<TensorType> RoiPool::infer(Types inputs) const {
  const TensorType& x = inputs[0];
  if (!is_float(x.dtype) || x.rank() != 4 || x.shape[2] == 0 || x.shape[3] == 0)
    fail("cannot pool regions of {}: it must be a floating-point [batch,channels,height,width]", to_string(x));
  if (inputs[1].shape != Shape{inputs[2].count(), 4})
    fail("the regions {} must have 4 values for each of {} batch indices", to_string(inputs[1]), inputs[2].count());
  return {{x.dtype, {inputs[2].count(), x.shape[1], height, width}}};
}

void RoiPool::reference(Tensors inputs, Tensors outputs) const {
  const std::vector<double> x = inputs[0].doubles();
  const Shape& shape = inputs[0].shape();
  const Tensor regions = inputs[1].cast(DType::kFloat32);
  const float* region = regions.as<float>().data();
  const auto cells = kind == Kind::kWholePixels ? whole_pixel_cells : bilinear_cells;
  std::vector<double> y;
  y.reserve(outputs[0].count());
  for (const int64_t image : inputs[2].as<int64_t>()) {
    if (image < 0 || image >= shape[0]) fail("a region is in image {} of a batch of {}", image, shape[0]);
    const Cells rows = cells(*this, region[1], region[3], height, shape[2]);
    const Cells columns = cells(*this, region[0], region[2], width, shape[3]);
    for (int64_t plane = image * shape[1]; plane < (image + 1) * shape[1]; ++plane)
      for (const std::vector<Tap>& row : rows)
        for (const std::vector<Tap>& column : columns)
          y.push_back(pool_cell(kind, &x[plane * shape[2] * shape[3]], shape[3], row, column));
    region += 4;
  }
  outputs[0].assign(y);
}

}  // namespace planish
