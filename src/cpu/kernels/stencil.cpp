#include "cpu/kernels/stencil.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/stencil.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

enum class Kind : uint8_t { kConvolve, kBlend, kMaximum };

template <Kind kKind>
HWY_INLINE Vec weight_of(const Tap& tap, int64_t channel, int64_t count) {
  return kKind == Kind::kConvolve ? load(tap.weights + channel, count) : splat(tap.weight);
}

// `count` is the number of channels in each vector.
template <Kind kKind, int kPixels, int kVectors, int kRun, int kStride>
HWY_INLINE void combine_tile(const Stencil& stencil, int64_t step, int64_t pixel, int64_t channel, int64_t count) {
  Vec sums[kPixels][kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec start = kKind == Kind::kConvolve ? load(stencil.bias + channel + v * kLanes, count)
                                               : splat(kKind == Kind::kMaximum ? -INFINITY : 0);
    PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) sums[p][v] = start;
  }
  const float* origin = stencil.x + pixel * stencil.step + channel;
  for (const Tap* tap = stencil.taps; tap != stencil.taps + stencil.tap_count; tap += kRun) {
    // Each input goes to all the pixels whose windows hold it.
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
      Vec weights[kRun];
      PLANISH_UNROLL for (int t = 0; t < kRun; ++t) weights[t] = weight_of<kKind>(tap[t], channel + v * kLanes, count);
      const float* source = origin + tap->offset;
      PLANISH_UNROLL for (int i = 0; i < (kPixels - 1) * kStride + kRun; ++i, source = opaque(source + step)) {
        const Vec x = held(load(source + v * kLanes, count));
        PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) {
          if (const int t = i - p * kStride; t >= 0 && t < kRun)
            sums[p][v] = kKind == Kind::kMaximum ? larger(x, sums[p][v]) : hn::MulAdd(x, weights[t], sums[p][v]);
        }
      }
    }
  }
  put(sums, stencil.sink, pixel, channel, count);
}

// Covers [pixel, end) with whole tiles. The last may reach back over the one before.
template <Kind kKind, int kPixels, int kVectors, int kRun = 1, int kStride = 1>
HWY_NOINLINE void combine_pixels(const Stencil stencil, int64_t pixel, int64_t end) {
  const int64_t step = stencil.step / kStride;
  for (; pixel < end; pixel += kPixels) {
    const int64_t first = std::min(pixel, end - kPixels);
    int64_t c = 0;
    for (; c + kVectors * kLanes <= stencil.channels; c += kVectors * kLanes)
      combine_tile<kKind, kPixels, kVectors, kRun, kStride>(stencil, step, first, c, kLanes);
    for (; c < stencil.channels; c += kLanes)
      combine_tile<kKind, kPixels, 1, kRun, kStride>(stencil, step, first, c, stencil.channels - c);
  }
}

template <Kind kKind, int kRun, int kStride>
void combine_runs(const Stencil& stencil) {
  constexpr int kPixels = 8;
  const int64_t left = stencil.pixels % kPixels;
  const int64_t whole = stencil.pixels > kPixels && left > kPixels / 2 ? stencil.pixels : stencil.pixels - left;
  if (whole > 0) combine_pixels<kKind, kPixels, 1, kRun, kStride>(stencil, 0, whole);
  if (stencil.pixels >= kPixels / 2 && stencil.pixels - whole > 2) {
    combine_pixels<kKind, kPixels / 2, 2, kRun, kStride>(stencil, whole, stencil.pixels);
  } else if (whole < stencil.pixels) {
    combine_pixels<kKind, 1, 4>(stencil, whole, stencil.pixels);
  }
}

template <Kind kKind>
void combine(const Stencil& stencil) {
  if constexpr (kKind == Kind::kConvolve) {
    if (stencil.run == 3 && stencil.stride == 1) return combine_runs<kKind, 3, 1>(stencil);
    if (stencil.run == 3 && stencil.stride == 2) return combine_runs<kKind, 3, 2>(stencil);
  }
  if constexpr (kKind != Kind::kBlend)
    if (stencil.run == 5 && stencil.stride == 1) return combine_runs<kKind, 5, 1>(stencil);
  combine_runs<kKind, 1, 1>(stencil);
}

constexpr StencilKernels kKernels = {combine<Kind::kConvolve>, combine<Kind::kBlend>, combine<Kind::kMaximum>};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const StencilKernels& stencil_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
