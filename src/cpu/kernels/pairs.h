// bfloat16 on x86. Two neighbours in depth make a pair, which takes the place of one float in a Product.
#pragma once

#include "cpu/kernels/copy.h"
#include "cpu/kernels/gemm.h"

namespace planish::cpu {

inline constexpr int64_t kTileSide = 16;  // An AMX tile has this many rows, of this many floats or pairs.

struct PairKernels {
  // Rounds rows of adjacent floats, an even number of them. The target's row stride counts pairs.
  Copy narrow;
  // With AMX, between begin_tiles() and end_tiles() on one thread. Row r of A is at a + r * row_offsets[1], and is read
  // up to a multiple of 2 * kTileSide rows. The depth is a multiple of kTileSide, and there are at most two vectors.
  void (*multiply_tiles)(const Product& product);
  void (*begin_tiles)();
  void (*end_tiles)();
};

// For Isa::kAvx512Bf16 and up.
const PairKernels& pair_kernels(Isa isa);

}  // namespace planish::cpu
