#include "passes/integer_weights.h"

#include <algorithm>
#include <cmath>

namespace planish {
namespace {

using Filter = std::span<const float>;

float nearest(float steps) { return static_cast<float>(static_cast<int>(steps + std::copysign(0.5F, steps))); }

struct Step {
  float size = 0;  // 0 for a filter of zeros, and NaN for one that is not finite.
  bool exact = false;
};

Step step_of(Filter filter) {
  constexpr float kSlack = 1e-3F;  // Of a step: far more than the rounding of float32, and far less than a chance fit.
  float extreme = 0;
  for (const float weight : filter) {
    if (!std::isfinite(weight)) return {NAN};
    if (std::abs(weight) > std::abs(extreme)) extreme = weight;
  }
  if (!std::isnormal(extreme / 128)) return {0, true};
  // The step's sign puts the extreme weight on the side that reaches to 128.
  for (int count = 128; count > 0; --count) {
    const float inverse = static_cast<float>(-count) / extreme;
    const auto fits = [&](float weight) {
      return std::abs(weight * inverse - nearest(weight * inverse)) < kSlack && weight * inverse < 127.5F;
    };
    if (std::ranges::all_of(filter, fits)) return {extreme / static_cast<float>(-count), true};
  }
  return {std::abs(extreme) / 127};
}

template <class Visit>
void for_each_filter(const Tensor& weights, const Visit& visit) {
  const Tensor floats = weights.cast(DType::kFloat32);
  const int64_t depth = weights.count() / weights.shape()[0];
  for (int64_t i = 0; i < weights.shape()[0]; ++i) {
    const Filter filter = floats.as<const float>().subspan(i * depth, depth);
    visit(i, filter, step_of(filter));
  }
}

}  // namespace

Constant integer_weights(const Constant& weights) {
  const TensorType type = {DType::kInt8, weights.type().shape};
  return Constant::derived(type, "integer weights", {weights}, [type](std::span<const Tensor> sources) {
    const Tensor integers = Tensor::zeros(type);
    for_each_filter(sources[0], [&](int64_t index, Filter filter, Step step) {
      if (!std::isnormal(step.size)) return;
      std::ranges::transform(
          filter, &integers.as<int8_t>()[index * filter.size()],
          [inverse = 1 / step.size](float weight) { return static_cast<int8_t>(nearest(weight * inverse)); });
    });
    return integers;
  });
}

Constant biases_and_scales(const Constant& weights, const Constant& bias, float input_scale, int zero) {
  const int64_t filters = bias.type().count();
  const auto compute = [=](std::span<const Tensor> sources) {
    std::vector<double> both = sources[1].doubles();
    for_each_filter(sources[0], [&](int64_t index, Filter filter, Step step) {
      both.push_back(static_cast<float>(double{step.size} * input_scale));
      if (zero == 0 || !std::isnormal(step.size)) return;
      for (const float weight : filter) both[index] -= both.back() * zero * nearest(weight * (1 / step.size));
    });
    return Tensor::from_doubles({DType::kFloat32, {2, filters}}, both);
  };
  return Constant::derived({DType::kFloat32, {2, filters}}, fmt::format("scales times {} from {}", input_scale, zero),
                           {weights, bias}, compute);
}

bool ExactWeights::operator()(const Constant& weights) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = known_.try_emplace(weights.id(), true);
  bool& exact = entry->second;
  if (added) for_each_filter(weights.tensor(), [&](int64_t, Filter, Step step) { exact = exact && step.exact; });
  return exact;
}

}  // namespace planish
