// Winograd's transforms for 3x3 filters of 8-bit integers, and tiles of 2x2 outputs. They only add, so they are exact.
#pragma once

#include <array>

#include "cpu/isa.h"

namespace planish::cpu {

struct ByteWinograd {
  static constexpr int kOutputs = 2;  // Along each axis, as are the next two.
  static constexpr int kMaxPoints = 5;
  static constexpr int kFilterPoints = 4;  // Points beyond these share the last one's filters.
  static constexpr int kChannelRun = 16;   // The channels are a multiple of this.
  // The sums are four times too large until the last step, and must fit 32 bits.
  static constexpr int64_t kMaxChannels = INT32_MAX / (4 * 9 * 255 * 128);

  struct Input {
    std::array<const uint8_t*, kMaxPoints * kMaxPoints> pixels;  // Row-major, `points` wide.
    int64_t shift;                                               // Added to each of them.
    int64_t channels;
    uint8_t flip;  // Makes a byte unsigned.
    int16_t zero;  // Of those.
    int16_t* target;
    int64_t point_step;
  };

  struct Output {
    const int32_t* sums;  // [point][tile][columns]
    int64_t point_step;
    int64_t tiles, columns;  // The columns are whole vectors.
    int32_t* target;         // [kOutputs][tiles * kOutputs][columns]
    int64_t row_step, pixel_step;
  };

  int points;                                            // Along each axis.
  std::array<std::array<int, 3>, kFilterPoints> filter;  // Likewise: what each tap adds to each point.
  void (*transform_input)(const Input& tile);
  void (*transform_output)(const Output& tiles);
};

const ByteWinograd& byte_winograd(Isa isa, int64_t stride);  // 1 or 2.

}  // namespace planish::cpu
