// Measuring latency.
#pragma once

#include <chrono>

#include "engine/context.h"

namespace planish::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// The seconds of each of at least one run on a context's current inputs.
class Timings {
 public:
  // Runs `min_runs` times, and then on until `seconds` have passed.
  Timings(Context& context, int min_runs, double seconds);

  size_t runs() const { return sorted_.size(); }
  double mean() const;
  double median() const { return quantile(0.5); }
  double quantile(double share) const;  // Interpolated, as NumPy does: 0 is the least and 1 the most.

 private:
  std::vector<double> sorted_;
};

}  // namespace planish::cli
