// What all kernels share. Like its includers, it is compiled once for each instruction set.
#if defined(PLANISH_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_CPU_SIMD_INL
#undef PLANISH_CPU_SIMD_INL
#else
#define PLANISH_CPU_SIMD_INL
#endif

#include <hwy/highway.h>

#include "cpu/isa.h"
#include "cpu/kernels/sink.h"

// The copy of `name` that was compiled for `isa`.
#define PLANISH_FOR_ISA(isa, name) \
  ::planish::cpu::for_isa(isa, HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))
// An array of vectors stays in registers only if every loop over it is unrolled.
#define PLANISH_UNROLL HWY_UNROLL(32)

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kIntegers;
using Vec = decltype(hn::Zero(kFloats));
using Integers = decltype(hn::Zero(kIntegers));
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr bool kIsAvx = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec load(const float* source) { return hn::LoadU(kFloats, source); }
HWY_INLINE void store(Vec value, float* target) { hn::StoreU(value, kFloats, target); }

// These touch only the first `count` floats, or kLanes if that is fewer. Other lanes load as zeros.
HWY_INLINE Vec load(const float* source, int64_t count) {
  if (count >= kLanes) return load(source);
  if constexpr (kIsAvx) return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, source);
  float lanes[kLanes] = {};
  for (int64_t i = 0; i < kLanes - 1; ++i)
    if (i < count) lanes[i] = source[i];
  return load(lanes);
}

HWY_INLINE void store(Vec value, float* target, int64_t count) {
  if (count >= kLanes) return store(value, target);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, target);
#elif HWY_TARGET == HWY_AVX2
  // Its masked store takes some 40 operations on AMD's cores.
  __m128 rest = _mm256_castps256_ps128(value.raw);
  if (count >= 4) {
    _mm_storeu_ps(target, rest);
    rest = _mm256_extractf128_ps(value.raw, 1), target += 4, count -= 4;
  }
  if (count >= 2) {
    _mm_storeu_si64(target, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest), target += 2, count -= 2;
  }
  if (count >= 1) _mm_store_ss(target, rest);
#else
  float lanes[kLanes];
  store(value, lanes);
  for (int64_t i = 0; i < kLanes - 1; ++i)
    if (i < count) target[i] = lanes[i];
#endif
}

// Hides how a pointer was computed. GCC would otherwise compute it anew for each access in a loop.
HWY_INLINE const float* opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Keeps a vector in a register. GCC would otherwise load it anew for each use.
HWY_INLINE Vec held(Vec value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(value.raw));
#endif
  return value;
}

// Both give `b` if either is a NaN, as x86 does. Highway's Max and Min leave that open.
HWY_INLINE Vec larger(Vec a, Vec b) { return kIsAvx ? hn::Max(a, b) : hn::IfThenElse(a > b, a, b); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return kIsAvx ? hn::Min(a, b) : hn::IfThenElse(a < b, a, b); }
HWY_INLINE Vec clamped(Vec x, float low, float high) { return smaller(splat(high), larger(splat(low), x)); }

// Puts up to kLanes sums into a sink.
HWY_INLINE void put(Vec sums, const Sink& sink, int64_t row, int64_t column, int64_t count = kLanes) {
  if (sink.residual != nullptr) sums = sums + load(sink.residual + row * sink.residual_pitch + column, count);
  if (sink.clamps) sums = clamped(sums, sink.low, sink.high);
  store(sums, sink.data + row * sink.pitch + column, count);
}

// Puts a tile into a sink. Each vector holds `count` sums.
template <int kRows, int kVectors>
HWY_INLINE void put(Vec (&sums)[kRows][kVectors], const Sink& sink, int64_t row, int64_t column,
                    int64_t count = kLanes) {
  if (sink.residual != nullptr) {
    const float* residual = sink.residual + row * sink.residual_pitch + column;
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r, residual += sink.residual_pitch) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = sums[r][v] + load(residual + v * kLanes, count);
    }
  }
  if (sink.clamps) {
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = clamped(sums[r][v], sink.low, sink.high);
    }
  }
  const int64_t pitch = sink.pitch;
  float* target = sink.data + row * pitch + column;
  PLANISH_UNROLL for (int r = 0; r < kRows; ++r, target += pitch) {
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], target + v * kLanes, count);
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
