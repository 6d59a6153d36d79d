// The magnitudes that a tensor takes, and where 8 bits should saturate them.
#pragma once

#include "passes/quantization.h"

namespace planish::accuracy {

enum class Method : uint8_t {
  kMinMax,      // Nothing that was seen saturates.
  kPercentile,  // One value in 100,000 does.
  kEntropy,     // The rounded values are distributed most like the true ones.
  kMse,         // Rounding and saturating leave the least squared error.
};

class Histogram {
 public:
  void add(std::span<const float> values);  // Zeros, which every range holds, and what is not finite do not count.
  TensorRange range(Method method) const;   // Of magnitude 0 if nothing has counted.

 private:
  static constexpr int kBins = 4096;

  double squared_error(double end, int levels) const;
  double divergence(int end, int levels) const;

  std::vector<double> counts_ = std::vector<double>(kBins);
  double width_ = 0;  // Of a bin: a power of two, so that bins merge in pairs when larger values come.
  float largest_ = 0;
  bool has_negatives_ = false;
};

}  // namespace planish::accuracy
