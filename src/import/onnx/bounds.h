// What can be proved of small whole numbers, such as counts and indices, before a graph runs.
#pragma once

#include "ir/graph.h"

namespace planish::onnx {

struct Bounds {
  int64_t low = 0;
  int64_t high = 0;  // Inclusive.

  bool single() const { return low == high; }
  bool within(int64_t least, int64_t most) const { return low >= least && high <= most; }
};

inline constexpr int64_t kEveryElement = -1;

// Of one element, by its row-major position. Nothing unless it is certain to be a whole number within the bounds.
std::optional<Bounds> bounds_of(const Value* value, int64_t element = kEveryElement);

// The elements of a short tensor, if each can have only one value.
std::optional<Tensor> proven_tensor(const Value* value);

}  // namespace planish::onnx
