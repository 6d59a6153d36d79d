#include "planish/timing.h"

#include <algorithm>
#include <numeric>

namespace planish::cli {
namespace {

constexpr size_t kMaxRuns = 10'000'000;  // Bounds the memory, for a tiny model.
constexpr double kMaxBatch = 10'000;

}  // namespace

Timings::Timings(Context& context, int min_runs, double seconds) {
  const Stopwatch stopwatch;
  sorted_ = context.time_runs(min_runs);
  // In batches, so that a GPU stays busy. Each fills half of the time left, since the pace so far may not hold.
  while (stopwatch.seconds() < seconds && runs() < kMaxRuns) {
    const double affordable = static_cast<double>(runs()) * (seconds / stopwatch.seconds() - 1);
    const std::vector<double> more = context.time_runs(static_cast<int>(std::clamp(affordable / 2, 1.0, kMaxBatch)));
    sorted_.insert(sorted_.end(), more.begin(), more.end());
  }
  std::ranges::sort(sorted_);
}

double Timings::mean() const {
  return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / static_cast<double>(runs());
}

double Timings::quantile(double share) const {
  const double position = share * static_cast<double>(runs() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(sorted_[below], sorted_[std::min(below + 1, runs() - 1)], position - static_cast<double>(below));
}

}  // namespace planish::cli
