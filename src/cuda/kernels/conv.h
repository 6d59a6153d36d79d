// Parameters of the convolutions and poolings that run on any GPU, and of every convolution's epilogue.
#pragma once

#include "loop.h"

namespace planish::cuda {

// One spatial axis. Tap t of output i reads i * stride - pad + t * dilation.
struct WindowAxis {
  int in, out, taps, stride, dilation, pad, pad_after;
};

// A convolution or pooling as if it had three spatial axes.
struct Geometry {
  int batch, channels;
  WindowAxis x, y, z;

  constexpr i64 pixels() const { return i64{batch} * z.out * y.out * x.out; }
  constexpr int taps() const { return x.taps * y.taps * z.taps; }
};

// A tensor [N,C,...], or weights [M,C,...], with strides in elements.
struct Image {
  u64 address;
  i64 x, y, z, n, channel;
};

// A byte is 256 * (result * gain + shift), rounded with ties to even, brought into [0, 255], and XORed with `flips`.
struct Rounding {
  float gain, shift;
  u32 flips;  // In each of its bytes.
};

// A channels-last output that holds channels [first, end) of the result.
struct Part {
  u64 address;  // Where channel 0 would be.
  u32 pitch;    // In bytes.
  int first, end;
  Rounding rounding;  // For bytes.
};

constexpr int kMaxParts = 8;
constexpr int kMaxEpilogueOperands = 7;

struct EpilogueParams {
  int channels;
  u32 zero;  // One that the compiler cannot know.
  Part parts[kMaxParts];
  Divisor out_x, out_y, out_z;
  Image operands[kMaxEpilogueOperands];  // The pitch of a vector operand is its x.
  Image rows;                            // The output, where it is rows in place of parts.
  Divisor row_width;
};

// A warp's shared memory, in which it turns its results into rows.
struct alignas(16) RowSquare {
  static constexpr int kPixels = 16, kChannels = 32;
  float sums[kPixels][kChannels];
  int offsets[1 + kMaxEpilogueOperands][kPixels];  // In the output, or -1 past the last pixel; then in each operand.
};

// The channel that a tensor core's column computes. With it, each thread ends with `width` adjacent channels, and four
// threads with the next 4 * width: so an epilogue stores whole sectors with no transposition.
constexpr int channel_of_column(int column, int width) {
  const int within = column % (4 * width);
  return column - within + within % 8 / 2 * width + within / 8 * 2 + within % 2;
}

// ---- Matrix products ----

constexpr int kProductThreads = 256;
constexpr int kMmaRowBytes = 128;   // The depth of a tile on tensor cores.
constexpr int kProductDepth = 16;   // That of one on plain cores, in elements.
constexpr int kProductPadding = 4;  // Of a tile's rows in shared memory.

// A batch of products of [rows, depth] by [depth, columns].
struct ProductExtents {
  u32 rows, columns, depth;
  u32 results;                      // In all.
  Divisor column_tiles, row_tiles;  // Without tiles, of size 1.
};

struct ConvParams {
  ProductExtents extents;  // A product for each group.
  Geometry geometry;
  Divisor group_channels, taps_x, taps_y;
  Image input, weights;
  u64 bias;
  i64 bias_stride;  // For integers, from a bias to its scale.
  EpilogueParams epilogue;
};

// Operands: the output, a, b, then the epilogue's. Axes 0 and 1 are each one's columns and rows, the rest the batch.
struct MatMulParams {
  ProductExtents extents;
  u64 bias;
  i64 bias_stride;
  LoopParams loop;
};

// ---- Windows over single channels ----

constexpr int kWindowThreads = 128;

// A thread takes a vector of channels at a run of outputs along x.
struct WindowParams {
  u32 threads;
  Divisor vectors, runs;
  Geometry geometry;
  Image input;
  u64 weights;  // [tap][channel]
  u64 bias;
  EpilogueParams epilogue;
};

// ---- Stems ----

struct StemTiling {
  int channels, taps_x, taps_y, stride_x, stride_y;
  int run;      // Pixels in 16 bytes: 2, or 1 for tf32.
  int width;    // Adjacent filters of a thread, 4 or 8. A pass computes four times as many.
  int passes;   // Of a CTA.
  int columns;  // Of a CTA's outputs: a multiple of 16.
  int rows;
  int warps;
  int ctas_per_sm;

  static constexpr int kSegments = 2;  // Runs of 16 outputs that a warp computes together.
  // 16-bit taps are loaded in pairs along x, from an even pixel. With an odd stride, odd pixels read a second copy of
  // the patch, which lies one pixel to the left.
  constexpr int padded_taps_x() const { return align_up(taps_x, run); }
  constexpr int copies() const { return 1 + stride_x % run; }
  constexpr int steps() const { return divide_up(padded_taps_x() * taps_y, 2 * run); }
  constexpr int patch_w() const { return align_up((columns - 1) * stride_x + padded_taps_x(), 2); }
  constexpr int patch_h() const { return (rows - 1) * stride_y + taps_y; }
  // A thread loads `pieces` pixels of a row, lanes() apart, in each of rounds() rows of the patch.
  constexpr int lanes(int pieces) const { return divide_up(patch_w(), pieces); }
  constexpr int rows_per_round(int pieces) const { return 32 * warps / lanes(pieces); }
  constexpr int rounds(int pieces) const { return divide_up(patch_h(), rows_per_round(pieces)); }
  constexpr int best_pieces() const {
    int best = divide_up(patch_w(), 32 * warps);
    for (int pieces = best + 1; lanes(pieces) >= 16; ++pieces)
      if (pieces * rounds(pieces) < best * rounds(best)) best = pieces;
    return best;
  }
  // Shared memory: the weights, then the patch.
  constexpr int weight_bytes() const { return passes * steps() * width * 128; }
  // The copies start in opposite banks.
  constexpr int copy_bytes() const { return align_up(patch_w() * patch_h() * 16 / run, 128) + 64; }
  constexpr int shared_bytes() const { return weight_bytes() + copies() * copy_bytes(); }
};

struct StemParams {
  u32 tiles;
  Divisor tile_columns, tile_rows;
  Geometry geometry;
  Image input;
  u64 weights;  // See pack_stem().
  u64 bias;
  EpilogueParams epilogue;
};

}  // namespace planish::cuda
