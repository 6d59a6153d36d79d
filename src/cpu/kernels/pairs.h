// 16-bit factors on x86: bfloat16 or int16. Two neighbours in depth make a pair, which takes the place of one float in
// a Product.
#pragma once

#include "cpu/kernels/copy.h"
#include "cpu/kernels/gemm.h"

namespace planish::cpu {

inline constexpr int64_t kTileSide = 16;  // An AMX tile has this many rows, of this many floats or pairs.

// Vectors of int16 whose lengths are at most this have products that fit 32 bits, however they were rounded.
inline constexpr float kIntegerLength = 32000;

// Rows of floats become integers: each is multiplied by the gains, stretched to kIntegerLength, and rounded.
struct IntegerRows {
  float* source;  // [rows][columns], which it overwrites. The columns are whole vectors.
  int64_t rows, columns;
  const float* gains;  // [columns]
  float* target;       // Pair i of a row goes to row * row_step + i / kTileSide * run_step + i % kTileSide.
  int64_t row_step, run_step;
  float* scales;         // [rows], in whole vectors: what undoes the stretching, times the row's factor.
  const float* factors;  // Likewise.
};

struct PairKernels {
  // Rounds rows of floats; a zero completes the last pair of each. The target's strides count pairs.
  Copy narrow;
  // Rounds two rows of floats, of which the second may be null for zeros. Each column makes a pair.
  void (*interleave)(const float* even, const float* odd, float* target, int64_t columns);
  void (*to_integers)(const IntegerRows& rows);
  // With AMX, between begin_tiles() and end_tiles() on one thread. Row r of A is at a + r * row_offsets[1], and is read
  // up to a multiple of 2 * kTileSide rows. The depth is a multiple of kTileSide, and there are at most two vectors.
  void (*multiply_tiles)(const Product& product);
  void (*begin_tiles)();
  void (*end_tiles)();
};

// For Isa::kAvx512Bf16 and up.
const PairKernels& pair_kernels(Isa isa);

}  // namespace planish::cpu
