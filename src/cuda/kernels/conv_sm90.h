// The tiling and the parameters of the Hopper convolution.
#pragma once

#include "conv.h"

namespace planish::cuda {

// A "block" is the 64 output pixels of one wgmma.
constexpr int kBlockPixels = 64;
constexpr int kPatchSide = 8;

enum class InputMode : u8 {
  kMatrix,  // 1x1, stride 1: the input is a [pixels, channels] matrix.
  kIm2col,  // Any filter: one im2col TMA load per tap. A block is 64 consecutive pixels.
  kHalo,    // Any filter: a block is an 8x8 patch, loaded once with its halo for all taps.
};

struct Sm90Tiling {
  // The layer.
  int chunks;  // Of tile_k input channels, for each CTA. TMA fills those past the last channel with zeros.
  int taps_x, taps_y, stride_x, stride_y, dilation_x, dilation_y;
  int element_bytes;  // Of the input and the weights.
  int operand_bytes;  // That the epilogue prefetches for each result.
  bool rows;          // It writes rows whose columns are adjacent.

  // The tactic.
  InputMode mode;
  int tile_n;  // Output channels per CTA.
  int tile_k;  // Input channels per step: 32, 64 or 128 bytes, which is also the swizzle.
  int blocks;  // Blocks per warpgroup.
  int groups;  // Warpgroups that share one tile (a "team").
  int teams;   // Teams take tiles in turn, so one's epilogue overlaps the next one's MMAs.
  int splits;  // CTAs of a cluster that share a tile, each with a part of the input channels.
  int input_stages;
  int weight_stages;  // 0: the CTA's weights stay in shared memory.
  int ctas_per_sm;    // Sets the register and shared-memory budgets.
  bool persistent;    // If not, each CTA has exactly one tile and the K loop is unrolled.

  bool operator==(const Sm90Tiling&) const = default;
  constexpr bool halo() const { return mode == InputMode::kHalo; }
  constexpr bool resident() const { return weight_stages == 0; }
  constexpr int taps() const { return taps_x * taps_y; }
  constexpr int steps() const { return chunks * taps(); }
  constexpr int loads_per_tile() const { return halo() ? chunks : steps(); }
  constexpr int tile_blocks() const { return blocks * groups; }
  constexpr int row_bytes() const { return tile_k * element_bytes; }

  // wgmma needs 8 adjacent rows, so a strided halo is split into one plane per column phase.
  constexpr int planes() const { return min_of(stride_x, (taps_x - 1) * dilation_x + 1); }
  constexpr int plane_w() const { return kPatchSide + (taps_x - 1) * dilation_x / stride_x; }
  constexpr int plane_h() const { return (kPatchSide - 1) * stride_y + (taps_y - 1) * dilation_y + 1; }
  constexpr int plane_bytes() const { return align_up(plane_w() * plane_h(), 8) * row_bytes(); }

  // Shared memory: input ring, weights, bias, the partial sums from a cluster or each warp's RowSquare, barriers.
  constexpr int block_bytes() const { return halo() ? planes() * plane_bytes() : kBlockPixels * row_bytes(); }
  constexpr int input_stage_bytes() const { return tile_blocks() * block_bytes(); }
  constexpr int weight_step_bytes() const { return tile_n * row_bytes(); }
  constexpr int weight_barriers() const { return resident() ? chunks : weight_stages; }
  constexpr int weight_offset() const { return align_up(input_stages * input_stage_bytes(), 1024); }
  constexpr int bias_offset() const {
    return weight_offset() + (resident() ? steps() : weight_stages) * weight_step_bytes();
  }
  constexpr int bias_bytes() const { return tile_n * (element_bytes == 1 ? 8 : 4); }  // With the scales of integers.
  constexpr int inbox_offset() const { return bias_offset() + bias_bytes(); }
  constexpr int inbox_bytes() const { return splits > 1 ? tile_blocks() * kBlockPixels * tile_n * 4 : 0; }
  constexpr int square_bytes() const { return rows && splits == 1 ? 4 * consumers() * int{sizeof(RowSquare)} : 0; }
  constexpr int barrier_offset() const { return inbox_offset() + inbox_bytes() + square_bytes(); }
  constexpr int shared_bytes() const {
    return barrier_offset() + 8 * (2 * input_stages + 2 * weight_barriers() + teams + 1);
  }

  // Registers. Two producer warps follow the consumer warpgroups. When an even split leaves the
  // consumers short, the producers are padded to a warpgroup, which donates its registers.
  static constexpr int kProducerRegisters = 32;
  constexpr int consumers() const { return groups * teams; }
  constexpr int needed_registers() const { return blocks * tile_n * (4 + operand_bytes) / 8 + 32 + 6 * blocks; }
  constexpr int entry_registers() const { return 512 / (ctas_per_sm * (consumers() + 1)) / 8 * 8; }
  constexpr int consumer_registers() const {
    return min_of(240, (entry_registers() * (consumers() + 1) - kProducerRegisters) / consumers() / 8 * 8);
  }
  constexpr bool donates_registers() const { return needed_registers() > entry_registers(); }
  constexpr bool fits_registers() const {  // ptxas wants each single wgmma to fit the entry count.
    return needed_registers() <= consumer_registers() && tile_n / 2 + 26 <= entry_registers();
  }
  constexpr int threads() const { return consumers() * 128 + (donates_registers() ? 128 : 64); }
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// The grid is (tiles of channels, tiles of pixels, splits); a persistent kernel takes fewer rows too. Nothing that
// depends on the batch, height or width is compiled in: that measured no faster.
struct Sm90Params {
  TensorMap input_map;
  u64 weights;  // See pack_weights().
  u64 bias;
  int pad_x, pad_y;
  int batch, out_h, out_w;
  u32 pixels, tiles;
  Divisor columns, rows;  // Per image: patches in halo mode, pixels otherwise.
  EpilogueParams epilogue;
};

// The TMA/wgmma swizzle of a byte offset, for rows of 32, 64 or 128 bytes.
constexpr u32 swizzle(u32 offset, u32 row_bytes) { return offset ^ (offset >> 3 & (row_bytes - 16)); }

}  // namespace planish::cuda
