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

template <Kind kKind>
HWY_INLINE Vec weight_of(const Tap& tap, int64_t channel, int64_t count) {
  return kKind == Kind::kConvolve ? load(tap.weights + channel, count) : splat(tap.weight);
}

// `count` is the number of channels in each vector.
template <Kind kKind, int kPixels, int kVectors, int kRun = 1, int kStride = 1>
HWY_INLINE void combine_tile(const Stencil& stencil, int64_t step, int64_t pixel, int64_t channel,
                             int64_t count = kLanes) {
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
      const float* source = opaque(origin + tap->offset);
      PLANISH_UNROLL for (int i = 0; i < (kPixels - 1) * kStride + kRun; ++i) {
        const Vec x = load(source + i * step + v * kLanes, count);
        PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) {
          if (const int t = i - p * kStride; t >= 0 && t < kRun)
            sums[p][v] = kKind == Kind::kMaximum ? larger(x, sums[p][v]) : hn::MulAdd(x, weights[t], sums[p][v]);
        }
      }
    }
  }
  if constexpr (kVectors > 1) {
    put(sums, stencil.sink, pixel, channel);
  } else {
    PLANISH_UNROLL for (int p = 0; p < kPixels; ++p) put(sums[p][0], stencil.sink, pixel + p, channel, count);
  }
}

// Returns the first pixel that is left over.
template <Kind kKind, int kPixels, int kVectors, int kRun = 1, int kStride = 1>
HWY_NOINLINE int64_t combine_pixels(const Stencil& stencil, int64_t pixel) {
  const int64_t step = stencil.step / kStride;
  for (; pixel + kPixels <= stencil.pixels; pixel += kPixels) {
    int64_t c = 0;
    for (; c + kVectors * kLanes <= stencil.channels; c += kVectors * kLanes)
      combine_tile<kKind, kPixels, kVectors, kRun, kStride>(stencil, step, pixel, c);
    for (; c < stencil.channels; c += kLanes)
      combine_tile<kKind, kPixels, 1>(stencil, stencil.step, pixel, c, stencil.channels - c);
  }
  return pixel;
}

template <Kind kKind>
void combine(const Stencil& stencil) {
  auto tiles = combine_pixels<kKind, 4, 2>;
  if constexpr (kKind == Kind::kConvolve) {
    if (stencil.run == 3 && stencil.stride == 1) tiles = combine_pixels<kKind, 4, 2, 3, 1>;
    if (stencil.run == 3 && stencil.stride == 2) tiles = combine_pixels<kKind, 4, 2, 3, 2>;
    if (stencil.run == 5 && stencil.stride == 1) tiles = combine_pixels<kKind, 4, 2, 5, 1>;
  }
  combine_pixels<kKind, 1, 4>(stencil, stencil.pixels >= 4 ? tiles(stencil, 0) : 0);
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
