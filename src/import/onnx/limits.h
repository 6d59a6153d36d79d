// Bounds on what a model may ask for, far above any real one. docs/operators.md states them.
#pragma once

#include <cstdint>

namespace planish::onnx {

inline constexpr int kMaxNesting = 64;           // Subgraphs and function calls inside one another.
inline constexpr int64_t kMaxNodes = 1'000'000;  // With functions expanded; and in one stage, with loops unrolled.
inline constexpr int64_t kMaxTrips = 10'000;     // Of one Loop or Scan.
inline constexpr int kMaxRank = 32;
// Of a table that lowering computes from an extent, such as the indices of a Resize.
inline constexpr int64_t kMaxTableElements = int64_t{1} << 28;

// Past these, work on padding would cost more than waiting for a tensor's true length. They refuse nothing.
inline constexpr int64_t kMaxPaddedExtent = 1 << 16;
inline constexpr int64_t kMaxPaddedElements = 1 << 20;

}  // namespace planish::onnx
