// The product of small bytes: see small_bytes.h.
#if defined(PLANISH_CPU_SMALL_BYTES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_CPU_SMALL_BYTES_INL
#undef PLANISH_CPU_SMALL_BYTES_INL
#else
#define PLANISH_CPU_SMALL_BYTES_INL
#endif

#include "cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_INLINE Vec add_small_products(Vec a, Vec b, Vec sum) {
  Vec pairs = a;
  asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(pairs.raw)
      : "v"(a.raw), "vm"(b.raw), "v"(hn::Set(kIntegers, 0x10001).raw));
  return sum;
}
#endif

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
