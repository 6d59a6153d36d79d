// The common activations, on a few vectors abreast.
#if defined(PLANISH_CPU_ACTIVATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_CPU_ACTIVATION_INL
#undef PLANISH_CPU_ACTIVATION_INL
#else
#define PLANISH_CPU_ACTIVATION_INL
#endif

#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

template <Activation::Kind kKind, int kVectors>
HWY_INLINE void apply_activation(const Activation& activation, Vec (&x)[kVectors]) {
  using Kind = Activation::Kind;
  Vec divisors[kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) divisors[v] = x[v];
  if constexpr (kKind == Kind::kSilu) sigmoid_divisors(divisors);
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
    Vec& y = x[v];
    if constexpr (kKind == Kind::kClamp) y = clamped(y, activation.low, activation.high);
    if constexpr (kKind == Kind::kLeaky) y = hn::IfThenElse(y < splat(0), y * splat(activation.slope), y);
    if constexpr (kKind == Kind::kHardSwish) {
      const Vec gate = hn::MulAdd(y, splat(activation.slope), splat(activation.shift));
      y = y * clamped(gate, activation.low, activation.high) * splat(activation.scale);
    }
    if constexpr (kKind == Kind::kGelu) y = y * splat(activation.scale) * (erf(y * splat(activation.slope)) + splat(1));
    if constexpr (kKind == Kind::kSilu) y = y / divisors[v];
  }
}

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
