#include "accuracy/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace planish::accuracy {

void Histogram::add(std::span<const float> values) {
  float lowest = 0;
  float highest = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  has_negatives_ = has_negatives_ || lowest < 0;
  largest_ = std::max({largest_, highest, -lowest});
  if (largest_ == 0) return;
  if (width_ == 0) width_ = std::ldexp(2.0, std::ilogb(largest_)) / kBins;
  for (; largest_ >= width_ * kBins; width_ *= 2)
    for (int i = 0; i < kBins; ++i) counts_[i] = i < kBins / 2 ? counts_[2 * i] + counts_[2 * i + 1] : 0;
  const double inverse = 1 / width_;
  for (const float value : values)
    if (const float size = std::abs(value); size <= largest_)
      counts_[static_cast<int>(size * inverse)] += size > 0 ? 1 : 0;
}

// In squared bins.
double Histogram::squared_error(double end, int levels) const {
  const double step = end / levels;
  double sum = 0;
  for (int i = 0; i < kBins; ++i) {
    const double centre = i + 0.5;
    sum += counts_[i] * (centre > end ? (centre - end) * (centre - end) : std::min(step * step / 12, centre * centre));
  }
  return sum;
}

// Kullback and Leibler's, from the bins up to `end`, the last of which takes all that saturates, to the same bins with
// each level's own count spread over those of them that are not empty.
double Histogram::divergence(int end, int levels) const {
  const double total = std::reduce(counts_.begin(), counts_.end());
  const double kept = std::reduce(counts_.begin(), counts_.begin() + end);
  const auto clipped = [&](int bin) { return counts_[bin] + (bin == end - 1 ? total - kept : 0); };
  double sum = 0;
  for (int level = 0; level < levels; ++level) {
    const int first = level * end / levels;
    const int last = (level + 1) * end / levels;
    double count = 0;
    double used = 0;
    for (int bin = first; bin < last; ++bin) {
      count += counts_[bin];
      used += clipped(bin) > 0 ? 1 : 0;
    }
    for (int bin = first; bin < last; ++bin)
      if (const double share = clipped(bin) / total; share > 0) sum += share * std::log(share / (count / used / kept));
  }
  return std::isnan(sum) ? INFINITY : sum;
}

TensorRange Histogram::range(Method method) const {
  if (method == Method::kMinMax || largest_ == 0) return {largest_, has_negatives_};
  const int used = static_cast<int>(largest_ / width_) + 1;
  int best = used;
  if (method == Method::kPercentile) {
    constexpr double kSaturating = 1e-5;
    for (double left = kSaturating * std::reduce(counts_.begin(), counts_.end()); counts_[best - 1] <= left; --best)
      left -= counts_[best - 1];
  } else {
    constexpr int kStride = 8;
    const int levels = has_negatives_ ? 127 : 255;
    double least = INFINITY;
    // With a bin or two for each level, the divergence is small whatever saturates.
    for (int end = used; end >= (method == Method::kMse ? kStride : 2 * levels); end -= kStride) {
      const double cost = method == Method::kMse ? squared_error(end, levels) : divergence(end, levels);
      if (cost < least) std::tie(least, best) = std::pair(cost, end);
    }
  }
  return {std::min(largest_, static_cast<float>(best * width_)), has_negatives_};
}

}  // namespace planish::accuracy
