// Summaries of timings.
#pragma once

#include <algorithm>
#include <vector>

namespace planish {

// The upper one, for an even count. There must be a value.
inline double median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace planish
