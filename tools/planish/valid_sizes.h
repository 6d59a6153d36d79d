// Which extents a model's dynamic axes can have, found by lowering it at a few dozen of them.
#pragma once

#include "engine/blueprint.h"

namespace planish::cli {

// Axes that change together. The extents from `least`, `step` apart, work; some between them may too.
struct ValidSizes {
  std::string name;                             // Their symbol, if they have one.
  std::vector<std::pair<size_t, size_t>> axes;  // Of which input, and which of its axes.
  int64_t least = 1;
  std::optional<int64_t> most;  // Unset: no limit was met.
  int64_t step = 1;
};

// `valid` are types that the model takes. While some axes are tried, the others stay as they are there.
std::vector<ValidSizes> find_valid_sizes(const Blueprint& blueprint, std::span<const TensorType> valid);

}  // namespace planish::cli
