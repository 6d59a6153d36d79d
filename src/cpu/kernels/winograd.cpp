// Each scheme gives its three transforms along one axis; a tile applies them down and then across. The divisions of the
// interpolation are kept out of the filters' transform, which leaves it cheap enough to repeat during a run.
#include "cpu/kernels/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

// x + factor * y
HWY_INLINE Vec plus(Vec x, float factor, Vec y) { return hn::MulAdd(splat(factor), y, x); }
HWY_INLINE Vec minus(Vec x, float factor, Vec y) { return hn::NegMulAdd(splat(factor), y, x); }

// F(4, 3) at 0, a, -a, b, -b and infinity: 6 products for 12. These points round less than 1 and 2 do.
struct StrideOne {
  static constexpr int kPoints = 6;
  static constexpr int kSums = 6;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  static HWY_INLINE void filter(Vec g0, Vec g1, Vec g2, Vec* u) {
    const Vec even_a = plus(g0, kAA, g2);
    const Vec even_b = plus(g0, kBB, g2);
    u[0] = g0;
    u[1] = plus(even_a, kA, g1);
    u[2] = minus(even_a, kA, g1);
    u[3] = plus(even_b, kB, g1);
    u[4] = minus(even_b, kB, g1);
    u[5] = g2;
  }

  static HWY_INLINE void input(const Vec* d, Vec* v) {
    const Vec even_a = minus(d[4], kBB, d[2]);
    const Vec odd_a = minus(d[3], kBB, d[1]);
    const Vec even_b = minus(d[4], kAA, d[2]);
    const Vec odd_b = minus(d[3], kAA, d[1]);
    v[0] = minus(even_a, kAA, minus(d[2], kBB, d[0]));
    v[1] = plus(even_a, kA, odd_a);
    v[2] = minus(even_a, kA, odd_a);
    v[3] = plus(even_b, kB, odd_b);
    v[4] = minus(even_b, kB, odd_b);
    v[5] = minus(minus(d[5], kBB, d[3]), kAA, odd_a);
  }

  static HWY_INLINE void output(const Vec* m, Vec* y) {
    constexpr float kOverA = 1 / (2 * kAA * (kAA - kBB));
    constexpr float kOverB = 1 / (2 * kBB * (kBB - kAA));
    const Vec even_a = (m[1] + m[2]) * splat(kOverA);
    const Vec odd_a = (m[1] - m[2]) * splat(kOverA * kA);
    const Vec even_b = (m[3] + m[4]) * splat(kOverB);
    const Vec odd_b = (m[3] - m[4]) * splat(kOverB * kB);
    y[0] = plus(even_a + even_b, 1 / (kAA * kBB), m[0]);
    y[1] = odd_a + odd_b;
    y[2] = plus(even_a * splat(kAA), kBB, even_b);
    y[3] = plus(plus(m[5], kAA, odd_a), kBB, odd_b);
  }
};

// The outer taps meet only even inputs, as F(4, 2) at 0, 1, -1, infinity and 1/2. The middle tap meets the four odd
// ones, which are put through the inverse of the output's transform so that they can join the first four sums. That is
// 9 products for 12.
struct StrideTwo {
  static constexpr int kPoints = 9;
  static constexpr int kSums = 5;

  static HWY_INLINE void filter(Vec g0, Vec g1, Vec g2, Vec* u) {
    u[0] = g0;
    u[1] = g0 + g2;
    u[2] = g0 - g2;
    u[3] = g2;
    u[4] = plus(g0, 0.5F, g2);
    u[5] = g1;
  }

  static HWY_INLINE void input(const Vec* d, Vec* v) {
    const Vec upper = minus(d[6], 0.5F, d[4]);
    const Vec lower = minus(d[4], 0.5F, d[2]);
    v[4] = d[6] - d[2];
    v[0] = plus(d[0] - d[4], 2, v[4]);
    v[1] = plus(upper + upper, 2, lower);
    v[2] = (lower - upper) * splat(2.0F / 3);
    v[3] = minus(d[8] - d[4], 0.5F, v[4]);
    v[5] = d[1] - d[5];
    v[6] = d[3] + d[5];
    v[7] = d[5] - d[3];
    v[8] = d[7] - d[3];
  }

  static HWY_INLINE void output(const Vec* m, Vec* y) {
    const Vec even = (m[1] + m[2]) * splat(0.5F);
    const Vec odd = (m[1] - m[2]) * splat(0.5F);
    y[0] = minus(even + m[0], 8.0F / 3, m[4]);
    y[1] = minus(odd, 4.0F / 3, m[4]);
    y[2] = minus(even, 2.0F / 3, m[4]);
    y[3] = minus(odd + m[3], 1.0F / 3, m[4]);
  }
};

// The compiler drops the work for the other rows.
template <class Scheme, int kRow = 0>
void transform_filters(const float* filters, int64_t count, int row, float* target, int64_t point_step) {
  if constexpr (kRow + 1 < kFilterPoints)
    if (row != kRow) return transform_filters<Scheme, kRow + 1>(filters, count, row, target, point_step);
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec down[3][kFilterPoints];
    PLANISH_UNROLL for (int x = 0; x < 3; ++x) {
      const float* taps = filters + x * count + i;
      Scheme::filter(load(taps), load(taps + 3 * count), load(taps + 6 * count), down[x]);
    }
    Vec u[kFilterPoints];
    Scheme::filter(down[0][kRow], down[1][kRow], down[2][kRow], u);
    PLANISH_UNROLL for (int x = 0; x < kFilterPoints; ++x) store(u[x], target + x * point_step + i);
  }
}

template <class Scheme>
HWY_INLINE void transform_channels(const TileInput& tile, int64_t channel, int64_t count) {
  constexpr int kPoints = Scheme::kPoints;
  Vec down[kPoints][kPoints];
  for (int x = 0; x < kPoints; ++x) {
    Vec d[kPoints];
    PLANISH_UNROLL for (int y = 0; y < kPoints; ++y) d[y] =
        load(tile.pixels[y * kPoints + x] + (tile.shift + channel), count);
    Scheme::input(d, down[x]);
  }
  const int64_t step = tile.point_step;
  float* target = tile.target + channel / kChannelRun * tile.run_step + channel % kChannelRun;
  for (int y = 0; y < kPoints; ++y) {
    Vec d[kPoints];
    Vec v[kPoints];
    PLANISH_UNROLL for (int x = 0; x < kPoints; ++x) d[x] = down[x][y];
    Scheme::input(d, v);
    PLANISH_UNROLL for (int x = 0; x < kPoints; ++x, target += step) store(v[x], target);
  }
}

template <class Scheme>
void transform_input(const TileInput& tile) {
  int64_t c = 0;
  for (; c + kLanes <= tile.channels; c += kLanes) transform_channels<Scheme>(tile, c, kLanes);
  if (c < tile.channels) transform_channels<Scheme>(tile, c, tile.channels - c);
}

template <class Scheme>
void transform_output(const TileOutput& tile) {
  constexpr int kSums = Scheme::kSums;
  const int64_t step = tile.point_step;
  for (int64_t c = 0; c < tile.columns; c += kLanes) {
    Vec across[kSums][kTileOutputs];
    const float* sums = tile.sums + c;
    for (int y = 0; y < kSums; ++y) {
      Vec m[kSums];
      PLANISH_UNROLL for (int x = 0; x < kSums; ++x, sums += step) m[x] = load(sums);
      Scheme::output(m, across[y]);
    }
    const int64_t count = tile.columns - c;
    const Vec bias = load(tile.bias + c, count);
    const Vec scale = tile.scales != nullptr ? load(tile.scales + c) : splat(1);
    for (int64_t x = 0; x < tile.width; ++x) {
      Vec m[kSums];
      Vec column[kTileOutputs];
      PLANISH_UNROLL for (int y = 0; y < kSums; ++y) m[y] = across[y][x];
      Scheme::output(m, column);
      Sink down = tile.sink.from(x, c);
      down.pitch *= tile.image_width;
      down.residual_pitch *= tile.image_width;
      if (tile.height == kTileOutputs && count >= kLanes) {
        Vec whole[kTileOutputs][1];
        PLANISH_UNROLL for (int y = 0; y < kTileOutputs; ++y) whole[y][0] = hn::MulAdd(column[y], scale, bias);
        put(whole, down, 0, 0);
        continue;
      }
      PLANISH_UNROLL for (int y = 0; y < kTileOutputs; ++y) {
        if (y < tile.height) put(hn::MulAdd(column[y], scale, bias), down, y, 0, count);
      }
    }
  }
}

template <class Scheme>
constexpr WinogradKernels kScheme = {Scheme::kPoints, Scheme::kSums, transform_filters<Scheme>, transform_input<Scheme>,
                                     transform_output<Scheme>};
constexpr std::array<WinogradKernels, 2> kKernels = {kScheme<StrideOne>, kScheme<StrideTwo>};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const WinogradKernels& winograd_kernels(Isa isa, int64_t stride) { return PLANISH_FOR_ISA(isa, kKernels)[stride - 1]; }
}  // namespace planish::cpu
#endif
