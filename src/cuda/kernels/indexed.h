// The parameters of indexed.cuh. Every operand is dense.
#pragma once

#include "base.h"

namespace planish::cuda {

constexpr int kIndexedThreads = 256;
constexpr int kScatterColumns = 1024;  // Of one row, for each warp.

struct ScatterParams {
  u64 inputs[3];
  u64 output;
  int rows, width, updates;
};

struct RoiAlignParams {
  u64 inputs[3];
  u64 output;
  int count;  // Of the output.
  int images, channels;
  int extents[2], cells[2];  // Height, then width.
  int samples;
  float scale;
  bool half_pixel;
};

}  // namespace planish::cuda
