// Elementary functions of vectors, good to a few units in the last place. A NaN stays one.
// The polynomials are minimax fits of the relative error, lowest power first.
#if defined(PLANISH_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_CPU_MATH_INL
#undef PLANISH_CPU_MATH_INL
#else
#define PLANISH_CPU_MATH_INL
#endif

#include <cmath>
#include <numbers>

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
// Adding this rounds a small float to an integer n, and leaves n + 127 in the low bits: the exponent field of 2^n.
inline constexpr float kRounder = 0x1.8p23F + 127;

template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// 2^n, from n + kRounder. n = -127 gives 0, and 128 infinity.
HWY_INLINE Vec power_of_two(Vec rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded)));
}

// Replaces each x with addend + 2^(factor * x), for a product in [-127, 128]. The chain is longer than a core looks
// ahead, so several vectors go through it abreast.
template <int kCount>
HWY_INLINE void exp2_plus(Vec (&x)[kCount], float factor, float addend) {
  constexpr float kSeries[] = {1.0F, 0.693146978F, 0.240222421F, 0.0555073375F, 0.00967151287F, 0.00132647239F};
  Vec rounded[kCount];
  Vec power[kCount];
  PLANISH_UNROLL for (int i = 0; i < kCount; ++i) rounded[i] = hn::MulAdd(x[i], splat(factor), splat(kRounder));
  PLANISH_UNROLL for (int i = 0; i < kCount; ++i) {
    x[i] = hn::MulAdd(x[i], splat(factor), splat(kRounder) - rounded[i]);
    power[i] = splat(kSeries[5]);
  }
  PLANISH_UNROLL for (int term = 4; term >= 0; --term) {
    PLANISH_UNROLL for (int i = 0; i < kCount; ++i) power[i] = hn::MulAdd(power[i], x[i], splat(kSeries[term]));
  }
  PLANISH_UNROLL for (int i = 0; i < kCount; ++i) x[i] = hn::MulAdd(power[i], power_of_two(rounded[i]), splat(addend));
}

HWY_INLINE Vec exp2_plus(Vec x, float factor, float addend) {
  Vec one[] = {x};
  exp2_plus(one, factor, addend);
  return one[0];
}

HWY_INLINE Vec exp(Vec x) {
  x = clamped(x, -88.0F, 89.0F);
  const Vec n = hn::MulAdd(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  // ln 2 in two parts, the first short enough that its product with n is exact.
  const Vec rest = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  const Vec power =
      polynomial(rest, 1.0F, 1.0F, 0.499999942F, 0.166664312F, 0.0416680025F, 0.00837416174F, 0.00138436452F);
  // 2^128 is not a float, though the result may be.
  const Vec most = smaller(splat(127), n);
  return power * power_of_two(most + splat(kRounder)) * (n - most + splat(1));
}

// Replaces each x with 1 + exp(-x).
template <int kCount>
HWY_INLINE void sigmoid_divisors(Vec (&x)[kCount]) {
  PLANISH_UNROLL for (int i = 0; i < kCount; ++i) x[i] = clamped(x[i], -88.7F, 88.0F);
  exp2_plus(x, -kLog2E, 1);
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec size = smaller(splat(10), hn::Abs(x));
  const Vec near = size * polynomial(x * x, 1.0F, -0.333330694F, 0.133247793F, -0.0529860726F, 0.0171350012F);
  const Vec far = splat(1) - splat(2) / exp2_plus(size, 2 * kLog2E, 1);
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.5F), near, far), x);
}

HWY_INLINE Vec erf(Vec x) {
  const Vec size = smaller(splat(4), hn::Abs(x));
  const Vec near = size * polynomial(x * x, 1.12837912F, -0.376123262F, 0.112801801F, -0.0267113106F, 0.00491755062F,
                                     -5.63141901e-4F);
  const Vec log2_erfc =
      polynomial(size, -0.00385443476F, -1.61212302F, -0.944227869F, -0.127872146F, 0.0213203419F, -0.00165971117F);
  const Vec far = hn::Abs(exp2_plus(log2_erfc, 1, -1));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(1), near, far), x);
}

// log(1 + x) = 2 atanh(x / (2 + x)), for x in [-1/2, 1].
HWY_INLINE Vec log1p_near_zero(Vec x) {
  const Vec s = x / (splat(2) + x);
  return s * polynomial(s * s, 2.0F, 0.666663147F, 0.400249101F, 0.279606047F, 0.28178326F);
}

HWY_INLINE Vec log(Vec x) {
  // x = 2^n * m, with m in [sqrt(1/2), sqrt(2)).
  const auto bits = hn::BitCast(kIntegers, hn::Abs(x));
  const auto n = hn::ShiftRight<23>(bits - hn::BitCast(kIntegers, splat(std::numbers::sqrt2_v<float> / 2)));
  const Vec m = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(n));
  Vec y = hn::MulAdd(hn::ConvertTo(kFloats, n), splat(std::numbers::ln2_v<float>), log1p_near_zero(m - splat(1)));
  y = hn::IfThenElse(x < splat(INFINITY), y, x);
  y = hn::IfThenElse(x == splat(0), splat(-INFINITY), y);
  return hn::IfThenElse(x < splat(0), splat(NAN), y);
}

HWY_INLINE Vec softplus(Vec x) { return larger(splat(0), x) + log1p_near_zero(exp(hn::Neg(hn::Abs(x)))); }

// A NaN wins.
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(a == a, larger(a, b), a); }   // NOLINT(*-redundant-*)
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(a == a, smaller(a, b), a); }  // NOLINT(*-redundant-*)

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
