// The parameters of selection.cuh. Every operand is dense.
#pragma once

#include "base.h"

namespace planish::cuda {

constexpr int kSelectionThreads = 512;
// Both are bounded by 32 KiB of shared memory, which every GPU has.
constexpr int kMostTopK = 2048;
constexpr int kMostNmsBoxes = 256 * 1024;
constexpr int kMostRanked = 256 * 1024;  // The work grows as its square; past it, the host is faster.
constexpr int kRadixBins = 256;

struct SelectionParams {
  u64 inputs[5];
  u64 outputs[2];
  int extent;  // Of a line.
  int stride;  // Cumulate: between the elements of a line.
  int kept;    // TopK: k. Nms: the capacity.
  int classes;
  bool flag;  // Cumulate: product. TopK: largest. Nms: inclusive.
  float box_margin;
  float overlap_margin;
};

}  // namespace planish::cuda
