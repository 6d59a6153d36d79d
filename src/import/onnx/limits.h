// Bounds on what a model may ask for, far above any real one. docs/operators.md states them.
#pragma once

#include <cstdint>

#include "base/error.h"

namespace planish::onnx {

inline constexpr int kMaxNesting = 64;  // Subgraphs and function calls inside one another.
inline constexpr int kMaxRank = 32;

// For a list that becomes a shape, before any work that is quadratic in its length.
inline void require_few_axes(size_t count) {
  if (count > kMaxRank) fail("it asks for {} axes, and the limit is {}", count, kMaxRank);
}

// Only a fuzzer changes these. With them low, an input that is slow or large has found work that none of them bounds.
struct WorkLimits {
  int64_t nodes = 1'000'000;                  // With functions expanded; and in one stage, with loops unrolled.
  int64_t tensors = 4'000'000;                // In one stage, with those between the ops that a node lowers to.
  int64_t function_bytes = int64_t{1} << 30;  // Of the names and attributes that function calls expand to.
  int64_t trips = 10'000;                     // Of one Loop or Scan.
  // Of a table that lowering computes from an extent, such as the indices of a Resize.
  int64_t table_elements = int64_t{1} << 28;
  int64_t window_reads = int64_t{1} << 40;  // Of one channel by a convolution or a pool, padding included.
};
inline WorkLimits work_limits;

// Past these, work on padding would cost more than waiting for a tensor's true length. They refuse nothing.
inline constexpr int64_t kMaxPaddedExtent = 1 << 16;
inline constexpr int64_t kMaxPaddedElements = 1 << 20;

}  // namespace planish::onnx
