// Parameters of Norm and Attention. Each has a loop over its outer axes, whose operands are the output and the inputs.
#pragma once

#include "loop.h"

namespace planish::cuda {

constexpr int kRowVector = 8;  // A thread takes this many adjacent elements at a time.

struct NormParams {
  float epsilon;
  LoopParams loop;
};

struct AttentionTiling {
  // The layer: the sizes of a query's head and of a value's, padded to multiples of 16.
  int depth, width, element_bytes;

  // The tactic. Each warp takes 16 queries.
  int query_warps;
  int key_warps;  // That share those queries, each with a part of every tile of keys.
  int warp_keys;

  constexpr int threads() const { return 32 * query_warps * key_warps; }
  constexpr int queries() const { return 16 * query_warps; }
  constexpr int keys() const { return warp_keys * key_warps; }

  // Shared memory: the queries, and two stages of keys and values. A row is an odd number of 16 bytes, which avoids
  // bank conflicts. At the end it holds each warp's sums instead, every row followed by its largest score and its
  // total.
  constexpr int pitch(int elements) const { return elements * element_bytes + 16; }
  constexpr int stage_offset(int stage) const {
    return queries() * pitch(depth) + stage * keys() * (pitch(depth) + pitch(width));
  }
  constexpr int sums_pitch() const { return width + 8; }
  constexpr int shared_bytes(int stages) const {
    return -min_of(-stage_offset(stages), -4 * key_warps * queries() * sums_pitch());
  }
};

struct AttentionParams {
  int queries, keys, depth, width;
  float scale;
  bool zeroes_nan;
  Divisor query_tiles;
  i64 row_strides[5];  // Of the loop's operands. The mask's address is 0 if there is none.
  i64 mask_column_stride;
  LoopParams loop;
};

}  // namespace planish::cuda
