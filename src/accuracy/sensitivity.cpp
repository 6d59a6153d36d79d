#include "accuracy/sensitivity.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "engine/context.h"

namespace planish::accuracy {
namespace {

constexpr size_t kMostSamples = 6;

using Results = std::vector<std::vector<Tensor>>;  // By sample, then by output.

// The mean over the channels of the squared relative error, so that a detector's boxes do not hide its scores. The
// channels are the shortest axis after the batch, as they are where there are thousands of boxes.
double squared_error(const Tensor& found, const Tensor& expected) {
  if (found.shape() != expected.shape()) return 1;
  const Shape& shape = expected.shape();
  int64_t channels = 1;
  int64_t stride = 1;
  for (int64_t axis = std::ssize(shape) - 1, inner = 1; axis > 0 && shape.size() > 2; inner *= shape[axis--])
    if (shape[axis] > 1 && (channels == 1 || shape[axis] < channels))
      std::tie(channels, stride) = std::pair(shape[axis], inner);
  const std::vector<double> a = found.doubles();
  const std::vector<double> b = expected.doubles();
  std::vector<Difference> sums(channels);
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i] - b[i])) continue;
    Difference& sum = sums[i / stride % channels];
    sum.error += (a[i] - b[i]) * (a[i] - b[i]);
    sum.norm += b[i] * b[i];
  }
  double total = 0;
  for (const Difference& sum : sums) total += sum.norm > 0 ? sum.error / sum.norm : 0;
  return total / static_cast<double>(channels);
}

}  // namespace

std::vector<Sensitivity> rank_integer_layers(const Blueprint& blueprint, std::span<const Sample> samples, int threads) {
  const RuntimeOptions cpu = {.device = {Device::Kind::kCpu}, .threads = threads, .tune = false};
  std::vector<std::vector<Tensor>> inputs;
  const size_t count = std::min(samples.size(), kMostSamples);
  for (size_t i = 0; i < count; ++i) inputs.push_back(samples[i * samples.size() / count]());
  Blueprint base = {blueprint.model, blueprint.options};
  const std::vector<LayerInfo> layers = Engine(base, cpu).report().layers;
  for (const LayerInfo& layer : layers) base.options.lifted.insert(layer.nodes.begin(), layer.nodes.end());
  const auto results_with = [&](std::span<const std::string> nodes) {
    Blueprint one = base;
    for (const std::string& node : nodes) one.options.lifted.erase(node);
    const Engine engine(one, cpu);
    Context context(engine);
    Results results;
    for (const std::vector<Tensor>& set : inputs) results.push_back(context.run(set));
    return results;
  };
  const Results expected = results_with({});
  std::vector<Sensitivity> ranked;
  for (const LayerInfo& layer : layers) {
    progress("ranking layers", &layer - layers.data(), layers.size());
    if (!layer.integers) continue;
    const Results found = results_with(layer.nodes);
    double sum = 0;
    for (size_t k = 0; k < count; ++k)
      for (size_t i = 0; i < found[k].size(); ++i) sum += squared_error(found[k][i], expected[k][i]);
    ranked.push_back({layer.nodes, std::sqrt(sum / static_cast<double>(count * found[0].size()))});
  }
  progress("ranking layers", layers.size(), layers.size());
  std::ranges::stable_sort(ranked, std::greater(), &Sensitivity::error);
  return ranked;
}

Blueprint with_lifted(Blueprint blueprint, std::span<const Sensitivity> layers) {
  for (const Sensitivity& layer : layers) blueprint.options.lifted.insert(layer.nodes.begin(), layer.nodes.end());
  return blueprint;
}

std::optional<size_t> fewest_that_hold(size_t most, const std::function<bool(size_t count)>& holds) {
  size_t least = 0;  // All below it are taken to fail.
  size_t count = 0;
  // In small strides: mAP is noisy, and after one unlucky count bisection never looks below it.
  for (; !holds(count); count = std::min(most, count + 1 + count / 4)) {
    if (count == most) return std::nullopt;
    least = count + 1;
  }
  while (least < count) {
    const size_t middle = (least + count) / 2;
    if (holds(middle)) {
      count = middle;
    } else {
      least = middle + 1;
    }
  }
  return count;
}

}  // namespace planish::accuracy
