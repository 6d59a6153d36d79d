#include "cpu/kernels/small_bytes.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/small_bytes.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/small_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

// A bit for each word that has a pair above 256.
HWY_INLINE uint64_t large_words(Vec words) {
  const auto all = hn::BitCast(kIntegers, words);
  const auto low = hn::Set(kIntegers, 0x00ff00ff);
  const auto sums = (all & low) + (hn::ShiftRight<8>(all) & low) + low;
  uint64_t bits = 0;
  hn::StoreMaskBits(kIntegers, (sums & hn::Set(kIntegers, 0x02000200)) > hn::Zero(kIntegers),
                    reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

size_t take_excess(float* patch, const PatchReaders& readers, Excess* list) {
  constexpr uint32_t kTopBits = 0x80808080;
  const auto words = static_cast<int32_t>(readers.words);
  size_t count = 0;
  for (int32_t position = 0; position < std::ssize(readers.rows); ++position, patch += readers.pitch) {
    for (int32_t first = 0; first < words; first += kLanes) {
      for (uint64_t large = large_words(load(patch + first, words - first)); large != 0; large &= large - 1) {
        const int32_t k = first + std::countr_zero(large);
        const auto word = std::bit_cast<uint32_t>(patch[k]);
        patch[k] = std::bit_cast<float>(word & ~kTopBits);
        list[count++] = {position, k, std::bit_cast<float>(word & kTopBits)};
      }
    }
  }
  return count;
}

void add_excess(const Product& product, const PatchReaders& readers, std::span<const Excess> list) {
  const Product p = product;  // A copy cannot alias the stores.
  const int32_t* rows = readers.rows.data();
  const float* filters = p.b;
  for (const int32_t tap : readers.taps) {
    for (const Excess& excess : list) {
      if (excess.position < tap || rows[excess.position - tap] >= p.rows) continue;
      const Vec a = splat(excess.word);
      const float* b = filters + excess.k * p.columns;
      float* sums = p.sink.data + rows[excess.position - tap] * p.sink.pitch;
      for (int64_t c = 0; c < p.columns; c += kLanes)
        store(add_small_products(a, load(b + c), load(sums + c)), sums + c);
    }
    filters += readers.words * p.columns;
  }
}

constexpr SmallByteKernels kKernels = {take_excess, add_excess};
#else
constexpr SmallByteKernels kKernels = {};
#endif

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const SmallByteKernels& small_byte_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
