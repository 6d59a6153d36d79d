// The one matrix product under every convolution and MatMul.
#pragma once

#include <array>

#include "cpu/isa.h"
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/sink.h"

namespace planish::cpu {

inline constexpr int64_t kBurstDepth = 64;  // A register tile prefetches a few lines each time it has gone this deep.

// sink = bias + A * B, for one panel of B. Each sum is taken in order of depth, whatever the tiling.
struct Product {
  // A[row][k] is a[row_offsets[row] + depth_offsets[k]]. So A is never packed, be it strided or a sliding window.
  const float* a = nullptr;
  const int64_t* row_offsets = nullptr;
  const int64_t* depth_offsets = nullptr;
  const float* b = nullptr;     // [depth][columns rounded up to whole vectors]. What follows it is prefetched.
  const float* bias = nullptr;  // [columns], or null.
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;  // At most max_vectors vectors.
  Sink sink;
  Lookahead* lookahead = nullptr;  // Takes GemmKernels::steps() steps.
  // For integers, which take no bias: the sums of a row are multiplied by scales[row * scale_pitch].
  const float* scales = nullptr;
  int64_t scale_pitch = 0;
};

struct GemmKernels {
  int64_t lanes;
  int max_vectors;
  std::array<int, 5> tile_rows;  // Of the register tile, by the vectors in a row.
  void (*multiply)(const Product& product);
  // From Isa::kAvx512Bf16 on: pairs of bfloat16, and of int16 whose sums fit 32 bits. See pairs.h.
  void (*multiply_pairs)(const Product& product);
  void (*multiply_integers)(const Product& product);
  // The bias and the sums are int32, and the sink only stores them, in whole vectors.
  void (*multiply_wide_bytes)(const Product& product);  // From Isa::kAvx2 on: pairs of int16.
  void (*multiply_bytes)(const Product& product);  // Fours: of int8 with Isa::kNeonDot, and with VNNI uint8 by int8.
  void (*multiply_small_bytes)(const Product& product);  // From Isa::kAvx2 on: uint8 by int8. See small_bytes.h.
  // For a few columns, with vectors along the depth. A's rows are dense, and B is [columns][depth].
  void (*multiply_dots)(const Product& product);

  int64_t steps(int64_t rows, int64_t depth, int64_t width) const {
    return (1 + (rows - 1) / tile_rows[width / lanes]) * (1 + (depth - 1) / kBurstDepth);
  }
};

const GemmKernels& gemm_kernels(Isa isa);

}  // namespace planish::cpu
