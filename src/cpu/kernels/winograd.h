// Winograd's transforms for 3x3 filters and tiles of 4x4 outputs.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/isa.h"
#include "cpu/kernels/sink.h"

namespace planish::cpu {

inline constexpr int kTileOutputs = 4;  // Along each axis, as are the next two.
inline constexpr int kMaxPoints = 9;
inline constexpr int kFilterPoints = 6;  // Points beyond these share the last one's filters.
inline constexpr int kChannelRun = 16;   // Transformed channels are adjacent in runs of this many.
inline constexpr int kWinogradTaps = 9;

inline int filter_point(int y, int x) {
  return std::min(y, kFilterPoints - 1) * kFilterPoints + std::min(x, kFilterPoints - 1);
}

struct TileInput {
  std::array<const float*, kMaxPoints * kMaxPoints> pixels;  // Row-major, `points` wide.
  int64_t shift;                                             // Added to each of them.
  int64_t channels;
  float* target;  // Channel c of a point goes to point * point_step + c / kChannelRun * run_step + c % kChannelRun.
  int64_t point_step;
  int64_t run_step;
};

struct TileOutput {
  const float* sums;  // Column c of sum s is at s * point_step + c.
  int64_t point_step;
  const float* bias;
  const float* scales;  // Of the columns, before the bias; or null.
  int64_t columns;
  Sink sink;            // From the tile's first pixel.
  int64_t image_width;  // In pixels, as is the part of the tile that lies in the image.
  int64_t height;
  int64_t width;
};

struct WinogradKernels {
  int points;  // Along each axis: the inputs that a tile reads, and the products that it takes.
  int sums;    // Along each axis. The product at point p is added to sum p % sums.
               // One row of points, [kFilterPoints][count], from filters [9][count]. `count` is whole vectors.
  void (*transform_filters)(const float* filters, int64_t count, int row, float* target, int64_t point_step);
  void (*transform_input)(const TileInput& tile);
  void (*transform_output)(const TileOutput& tile);
};

const WinogradKernels& winograd_kernels(Isa isa, int64_t stride);  // 1 or 2.

}  // namespace planish::cpu
