#include "cpu/filters.h"

#include <algorithm>
#include <utility>

#include "base/math.h"
#include "cpu/kernels/pairs.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

Tensor pack(const Tensor& tensor, const Step& step, std::span<const Panel> panels) {
  const Layout& layout = step.inputs[1].layout;
  const int64_t depth = layout.count() / layout.shape[0];
  const Tensor source = tensor.cast(DType::kFloat32);
  Tensor packed({DType::kFloat32, {panels.back().before + panels.back().width, depth}});
  for (const Panel& panel : panels)
    pack_panel(source.as<const float>().data() + layout.offset, layout.shape, panel,
               packed.as<float>().data() + panel.before * depth);
  return packed;
}

}  // namespace

std::vector<Panel> panels_of(const Step& step, int64_t lanes, int vectors) {
  const int64_t per_group = step.inputs[1].shape()[0] / step.op.as<Conv>()->groups;
  std::vector<Panel> panels;
  Panel next;
  for (; next.output < step.outputs.size(); ++next.output) {
    const int64_t channels = step.outputs[next.output].shape()[1];
    for (next.channel = 0; next.channel < channels; next.channel += next.columns) {
      next.group = next.filter / per_group;
      const int64_t left = std::min(channels - next.channel, per_group - next.filter % per_group);
      // A panel of one vector loads more than it multiplies, so the one before it gives it another.
      const bool leaves_one = vectors > 2 && ceil_div(left, lanes) == vectors + 1;
      next.columns = std::min(left, (leaves_one ? vectors - 1 : vectors) * lanes);
      next.width = round_up(next.columns, lanes);
      panels.push_back(next);
      next.filter += next.columns;
      next.before += next.width;
    }
  }
  return panels;
}

std::vector<int> tile_widths(const Step& step, int64_t lanes, int max_vectors) {
  std::vector<int> widths;
  size_t before = 0;
  for (int vectors = 2; vectors <= max_vectors; ++vectors)
    if (const size_t panels = panels_of(step, lanes, vectors).size(); std::exchange(before, panels) != panels)
      widths.push_back(vectors);
  return widths;
}

bool has_plain_filters(const Step& step) {
  const Operand& weights = step.inputs[1];
  const Operand& bias = step.inputs[2];
  return (weights.constant || weights.dtype == DType::kFloat32) && weights.layout.is_dense() &&
         bias.dtype == DType::kFloat32 && bias.layout.is_dense();
}

void pack_panel(const float* weights, const Shape& shape, const Panel& panel, float* target) {
  const int64_t channels = shape[1];
  const int64_t depth = element_count(shape) / shape[0];
  const int64_t taps = depth / channels;
  const float* filters = weights + panel.filter * depth;
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      float* row = target + (tap * channels + c) * panel.width;
      for (int64_t i = 0; i < panel.columns; ++i) row[i] = filters[i * depth + c * taps + tap];
      std::fill(row + panel.columns, row + panel.width, 0.0F);
    }
  }
}

Memory derived_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels, std::string_view kind,
                       const std::function<Tensor(const Tensor& taps)>& derive) {
  std::string name = fmt::format("{} of {} in", kind, to_string(step.inputs[1].layout));
  for (const Panel& panel : panels) name += fmt::format(" {}/{}", panel.columns, panel.width);
  return weights.get(*step.inputs[1].constant, name,
                     [&](const Tensor& tensor) { return derive(pack(tensor, step, panels)); });
}

Memory packed_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels) {
  return derived_filters(weights, step, panels, "taps", [](const Tensor& taps) { return taps; });
}

Memory paired_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels, Isa isa) {
  return derived_filters(weights, step, panels, "pairs", [&](const Tensor& taps) {
    const int64_t channels = step.inputs[1].shape()[1];
    const int64_t depth = taps.shape()[1];
    Tensor pairs = Tensor::zeros(
        {DType::kFloat32, {taps.shape()[0], round_up(depth / channels * ceil_div(channels, 2), kTileSide)}});
    for (const Panel& panel : panels) {
      const float* source = taps.as<float>().data() + panel.before * depth;
      float* target = pairs.as<float>().data() + panel.before * pairs.shape()[1];
      for (int64_t tap = 0; tap < depth; tap += channels) {
        for (int64_t c = 0; c < channels; c += 2, target += panel.width) {
          const float* even = source + (tap + c) * panel.width;
          pair_kernels(isa).interleave(even, c + 1 < channels ? even + panel.width : nullptr, target, panel.width);
        }
      }
    }
    return pairs;
  });
}

Memory winograd_filters(WeightStore& weights, const Step& step, std::span<const Panel> panels,
                        const WinogradKernels& scheme) {
  return derived_filters(weights, step, panels, fmt::format("{} points", scheme.points), [&](const Tensor& taps) {
    const int64_t channels = step.inputs[1].shape()[1];
    Tensor points({DType::kFloat32, {taps.shape()[0], kFilterPoints * kFilterPoints * channels}});
    for (const Panel& panel : panels) {
      const float* source = taps.as<float>().data() + panel.before * taps.shape()[1];
      float* target = points.as<float>().data() + panel.before * points.shape()[1];
      const int64_t count = channels * panel.width;
      for (int row = 0; row < kFilterPoints; ++row)
        scheme.transform_filters(source, count, row, target + row * kFilterPoints * count, count);
    }
    return points;
  });
}

}  // namespace planish::cpu
