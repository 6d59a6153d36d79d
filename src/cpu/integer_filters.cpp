#include "cpu/integer_filters.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "cpu/kernels/pairs.h"

namespace planish::cpu {
namespace {

constexpr int kPoints = kFilterPoints * kFilterPoints;

// Divides the weights by the lengths of the sets that set_of(panel, channel, column) puts them in.
template <class SetOf>
void normalise(const Tensor& taps, std::span<const Panel> panels, std::span<float> lengths, const SetOf& set_of) {
  const int64_t channels = taps.shape()[1] / kWinogradTaps;
  const auto for_each = [&](const auto& visit) {
    float* weight = taps.as<float>().data();
    for (const Panel& panel : panels)
      for (int64_t tap = 0; tap < kWinogradTaps; ++tap)
        for (int64_t c = 0; c < channels; ++c)
          for (int64_t i = 0; i < panel.width; ++i) visit(*weight++, set_of(panel, c, i));
  };
  std::vector<double> squares(lengths.size());
  for_each([&](double weight, int64_t set) { squares[set] += weight * weight; });
  std::ranges::transform(squares, lengths.begin(), [](double sum) { return static_cast<float>(std::sqrt(sum)); });
  for_each([&](float& weight, int64_t set) { weight = std::isnormal(lengths[set]) ? weight / lengths[set] : 0; });
}

}  // namespace

IntegerFilters::IntegerFilters(WeightStore& weights, const Step& step, std::span<const Panel> panels,
                               const WinogradKernels& scheme)
    : channels_(step.inputs[1].shape()[1]),
      depth_(ceil_div(channels_, 2)),
      gains_at_(round_up(kMaxPoints * kMaxPoints, kChannelRun)),
      scales_at_(gains_at_ + round_up(channels_, kChannelRun)),
      pairs_at_(scales_at_ + panels.back().before + panels.back().width),
      memory_(derived_filters(weights, step, panels, fmt::format("{} points of integers", scheme.points),
                              [&](const Tensor& taps) { return pack(taps, panels, scheme); })) {}

Tensor IntegerFilters::pack(Tensor taps, std::span<const Panel> panels, const WinogradKernels& scheme) const {
  const int64_t filters = pairs_at_ - scales_at_;
  Tensor packed = Tensor::zeros({DType::kFloat32, {pairs_at_ + filters * panel_depth()}});
  const std::span<float> all = packed.as<float>();
  normalise(taps, panels, all.subspan(scales_at_, filters),
            [](const Panel& panel, int64_t /*channel*/, int64_t column) { return panel.before + column; });
  normalise(taps, panels, all.subspan(gains_at_, channels_),
            [](const Panel& /*panel*/, int64_t channel, int64_t /*column*/) { return channel; });

  // Twice, rather than keep all the points as floats: once for the longest filter at each point, and once to round.
  std::vector<float> row(kFilterPoints * channels_ * std::ranges::max(panels, {}, &Panel::width).width);
  const auto for_each_point = [&](const auto& visit) {
    for (const Panel& panel : panels) {
      const int64_t count = channels_ * panel.width;
      for (int y = 0; y < kFilterPoints; ++y) {
        scheme.transform_filters(taps.as<float>().data() + panel.before * taps.shape()[1], count, y, row.data(), count);
        for (int x = 0; x < kFilterPoints; ++x) visit(panel, y * kFilterPoints + x, row.data() + x * count);
      }
    }
  };
  std::array<float, kPoints> factors = {};
  for_each_point([&](const Panel& panel, int point, const float* values) {
    std::vector<float> squares(panel.width);
    for (int64_t c = 0; c < channels_; ++c, values += panel.width)
      for (int64_t i = 0; i < panel.width; ++i) squares[i] += values[i] * values[i];
    factors[point] = std::max(factors[point], std::sqrt(std::ranges::max(squares)) / kIntegerLength);
  });
  for_each_point([&](const Panel& panel, int point, const float* values) {
    const float stretch = std::isnormal(factors[point]) ? 1 / factors[point] : 0;
    auto* pairs =
        reinterpret_cast<int16_t*>(&all[pairs_at_ + panel.before * panel_depth() + point * depth_ * panel.width]);
    for (int64_t c = 0; c < channels_; ++c, values += panel.width)
      for (int64_t i = 0; i < panel.width; ++i)
        pairs[(c / 2 * panel.width + i) * 2 + c % 2] =
            static_cast<int16_t>(values[i] * stretch + std::copysign(0.5F, values[i]));
  });
  for (int y = 0; y < scheme.points; ++y)
    for (int x = 0; x < scheme.points; ++x) all[y * scheme.points + x] = factors[filter_point(y, x)];
  return packed;
}

}  // namespace planish::cpu
