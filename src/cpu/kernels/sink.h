// Where a kernel puts its sums.
#pragma once

#include <cstdint>

namespace planish::cpu {

// Rows of adjacent floats, and the part of an epilogue that is cheap enough to do in registers: add a residual, then
// clamp.
struct Sink {
  float* data = nullptr;
  int64_t pitch = 0;
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
  bool clamps = false;
  float low = 0;
  float high = 0;

  Sink from(int64_t row, int64_t column) const {
    Sink moved = *this;
    moved.data += row * pitch + column;
    if (residual != nullptr) moved.residual += row * residual_pitch + column;
    return moved;
  }
};

}  // namespace planish::cpu
