#include "cpu/kernels/stencil.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/stencil.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

enum class Kind : uint8_t { kConvolve, kBlend, kMaximum };

// `count` is the number of channels in each vector.
template <Kind kKind, int kPixels, int kVectors>
HWY_INLINE void combine_tile(const Stencil& stencil, int64_t pixel, int64_t channel, int64_t count = kLanes) {
  Vec sums[kPixels][kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vec start = kKind == Kind::kConvolve ? load(stencil.bias + channel + v * kLanes, count)
                                               : splat(kKind == Kind::kMaximum ? -INFINITY : 0);
    PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) sums[p][v] = start;
  }
  const float* origin = stencil.x + pixel * stencil.step + channel;
  for (const Tap* tap = stencil.taps; tap != stencil.taps + stencil.tap_count; ++tap) {
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec weight =
          kKind == Kind::kConvolve ? load(tap->weights + channel + v * kLanes, count) : splat(tap->weight);
      PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) {
        const Vec x = load(origin + tap->offset + p * stencil.step + v * kLanes, count);
        sums[p][v] = kKind == Kind::kMaximum ? larger(x, sums[p][v]) : hn::MulAdd(x, weight, sums[p][v]);
      }
    }
  }
  if constexpr (kVectors > 1) {
    put(sums, stencil.sink, pixel, channel);
  } else {
    PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) put(sums[p][0], stencil.sink, pixel + p, channel, count);
  }
}

template <Kind kKind, int kPixels, int kVectors>
HWY_INLINE void combine_pixels(const Stencil& stencil, int64_t pixel) {
  int64_t c = 0;
  for (; c + kVectors * kLanes <= stencil.channels; c += kVectors * kLanes)
    combine_tile<kKind, kPixels, kVectors>(stencil, pixel, c);
  for (; c < stencil.channels; c += kLanes) combine_tile<kKind, kPixels, 1>(stencil, pixel, c, stencil.channels - c);
}

template <Kind kKind>
void combine(const Stencil& stencil) {
  int64_t pixel = 0;
  for (; pixel + 4 <= stencil.pixels; pixel += 4) combine_pixels<kKind, 4, 2>(stencil, pixel);
  for (; pixel < stencil.pixels; ++pixel) combine_pixels<kKind, 1, 4>(stencil, pixel);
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
