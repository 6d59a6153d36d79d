// The end of a convolution that cuts each pixel's channels into rows, such as a detector's boxes. Rows of 85 floats lie
// at no alignment, so nothing here is a vector.
//
// Config has kWidth, Operands and apply(), as for any epilogue, and kSteady: a mask of the operands that are the same
// at every pixel. All are float32. The z stride of an Image leads from one of a pixel's rows to the next.
#pragma once

#include "expression.cuh"
#include "pixel.cuh"

namespace planish::cuda {

template <class Config, class = typename Config::Operands>
class RowEpilogue;

template <class Config, class... Operands>
class RowEpilogue<Config, List<Operands...>> {
 public:
  static constexpr int kWidth = Config::kWidth;
  struct Loaded {};

  PLANISH_DEVICE static Loaded prefetch(const EpilogueParams&, Pixel, int) { return {}; }
  PLANISH_DEVICE static void hold_until(const EpilogueParams&, Loaded&, float) {}

  // Straight from registers. From tensor cores, that fills sectors only if the output's pixels are adjacent.
  PLANISH_DEVICE static void finish(const EpilogueParams& p, Pixel pixel, int channel, const float (&sums)[kWidth],
                                    Loaded) {
    const Position at(p, pixel.valid ? pixel.index : 0);
    float results[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      results[i] = Config::apply(sums[i], load(column_of(p, p.operands[Operands::kIndex], channel + i),
                                               offset_of(p.operands[Operands::kIndex], at))...);
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      store(column_of(p, p.rows, channel + i), offset_of(p.rows, at), results[i],
            pixel.valid && channel + i < p.channels);
  }

  // ---- Through a warp's RowSquare, so that each store is 32 adjacent channels. A thread starts with the two pixels
  // lane / 4 and lane / 4 + 8, as tensor cores leave them. ----

  PLANISH_DEVICE static void locate(const EpilogueParams& p, RowSquare& square, Pixel first, Pixel second) {
    const int half = threadIdx.x % 2, row = threadIdx.x % 32 / 4 + 8 * half;
    const bool valid = half ? second.valid : first.valid;
    const Position at(p, !valid ? 0 : half ? second.index : first.index);
    if (threadIdx.x % 4 >= 2) return;
    square.offsets[0][row] = valid ? offset_of(p.rows, at) : -1;
    (locate<Operands>(p, square, row, at), ...);
  }

  // Four adjacent channels of one of the thread's pixels, from that column of the square on.
  PLANISH_DEVICE static void put(RowSquare& square, int half, int column, const float (&sums)[4]) {
    const int row = threadIdx.x % 32 / 4 + 8 * half;
    reinterpret_cast<float4&>(square.sums[row][swizzled(row, column)]) = {sums[0], sums[1], sums[2], sums[3]};
  }

  // Finishes channels [first, end) of all the warp's pixels, and frees the square.
  PLANISH_DEVICE static void flush(const EpilogueParams& p, const RowSquare& square, int first, int end) {
    constexpr int kAtOnce = 8;  // Loads cannot pass stores.
    const int lane = threadIdx.x % 32, channel = first + lane;
    const bool valid = channel < min(end, p.channels);
    const u64 columns[] = {column_of(p, p.operands[Operands::kIndex], channel)..., 0};
    const float steady[] = {(is_steady<Operands>() ? load(columns[Operands::kIndex], 0) : 0)..., 0};
    const u64 output = column_of(p, p.rows, channel);
    __syncwarp();
#pragma unroll
    for (int top = 0; top < RowSquare::kPixels; top += kAtOnce) {
      float results[kAtOnce];
      int offsets[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int row = top + i;
        offsets[i] = square.offsets[0][row];
        results[i] = Config::apply(
            square.sums[row][swizzled(row, lane)],
            (is_steady<Operands>() ? steady[Operands::kIndex]
                                   : load(columns[Operands::kIndex], square.offsets[1 + Operands::kIndex][row]))...);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) store(output, offsets[i], results[i], valid && offsets[i] >= 0);
    }
    __syncwarp();
  }

 private:
  template <class Operand>
  static constexpr bool is_steady() {
    return Config::kSteady >> Operand::kIndex & 1;
  }

  template <class Operand>
  PLANISH_DEVICE static void locate(const EpilogueParams& p, RowSquare& square, int row, const Position& at) {
    if (!is_steady<Operand>()) square.offsets[1 + Operand::kIndex][row] = offset_of(p.operands[Operand::kIndex], at);
  }

  // Eight threads put half a line of each of two rows at a time, which this keeps in different banks.
  PLANISH_DEVICE static int swizzled(int row, int column) { return column ^ row % 2 * 16; }

  // Where a channel of the first pixel lies. One past the last counts as the last, so that loads need no guard.
  PLANISH_DEVICE static u64 column_of(const EpilogueParams& p, const Image& image, int channel) {
    u32 row = min(channel, p.channels - 1);
    const int column = p.row_width.peel(row);
    return address_of(image.address, int(row) * int(image.z) + column * int(image.channel));
  }

  PLANISH_DEVICE static int offset_of(const Image& image, const Position& at) {
    return at.x * int(image.x) + at.y * int(image.y) + at.n * int(image.n);
  }

  // One instruction. Left to itself, the compiler adds the two offsets in 64 bits for each element, which takes five.
  PLANISH_DEVICE static u64 address_of(u64 first, int offset) {
    asm("mad.wide.s32 %0, %1, 4, %0;" : "+l"(first) : "r"(offset));
    return first;
  }

  PLANISH_DEVICE static float load(u64 column, int offset) { return *global<float>(address_of(column, offset)); }

  PLANISH_DEVICE static void store(u64 column, int offset, float value, bool valid) {
    Vector<float, 1>{__float_as_uint(value)}.store(address_of(column, offset), valid);
  }
};

}  // namespace planish::cuda
