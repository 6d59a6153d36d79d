#include "cpu/kernels/requantize.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/requantize.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

constexpr hn::Rebind<uint8_t, hn::ScalableTag<float>> kBytes;
constexpr float kByteRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.

// Saturates them to unsigned bytes, which it flips.
template <int kVectors>
HWY_INLINE void store_bytes(const Integers (&x)[kVectors], uint8_t flip, uint8_t* target) {
  // NOLINTBEGIN(portability-simd-intrinsics): Highway 1.0 narrows one vector at a time.
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVectors == 4) {
    const __m512i mixed =
        _mm512_packus_epi16(_mm512_packs_epi32(x[0].raw, x[1].raw), _mm512_packs_epi32(x[2].raw, x[3].raw));
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_storeu_si512(
        target, _mm512_maskz_permutexvar_epi32(0xffff, order, mixed) ^ _mm512_set1_epi8(static_cast<char>(flip)));
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kVectors == 4) {
    const __m256i mixed =
        _mm256_packus_epi16(_mm256_packs_epi32(x[0].raw, x[1].raw), _mm256_packs_epi32(x[2].raw, x[3].raw));
    const __m256i ordered = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), ordered ^ _mm256_set1_epi8(static_cast<char>(flip)));
  }
#endif
  // NOLINTEND(portability-simd-intrinsics)
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v)
      hn::StoreU(hn::Xor(hn::DemoteTo(kBytes, x[v]), hn::Set(kBytes, flip)), kBytes, target + v * kLanes);
}

// Rows, with what their conversions need at hand.
struct Stream {
  std::byte* data;
  int64_t pitch;
  bool bytes;
  uint8_t flip = 0;  // Makes a signed byte unsigned.
  float scale = 1, inverse = 1, unsigned_zero = 0;

  explicit Stream(const Rows& rows) : data(rows.data), pitch(rows.pitch), bytes(rows.quantizer.has_value()) {
    if (!rows.quantizer) return;
    flip = static_cast<uint8_t>(rows.quantizer->lowest());
    scale = rows.quantizer->scale;
    inverse = 1 / scale;
    unsigned_zero = static_cast<float>(rows.quantizer->zero + flip);
  }

  template <int kVectors>
  HWY_INLINE void add_to(Vec (&x)[kVectors], int64_t row, int64_t column, int64_t count) const {
    if (data == nullptr) return;
    const int64_t first = row * pitch + column;
    if (!bytes) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) x[v] =
          x[v] + load(reinterpret_cast<float*>(data) + first + v * kLanes, count);
      return;
    }
    const auto* source = reinterpret_cast<const uint8_t*>(data) + first;
    uint8_t part[kLanes] = {};
    if (count < kLanes) source = static_cast<const uint8_t*>(std::memcpy(part, source, count));
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto whole =
          hn::PromoteTo(kIntegers, hn::Xor(hn::LoadU(kBytes, source + v * kLanes), hn::Set(kBytes, flip)));
      x[v] = hn::MulAdd(hn::ConvertTo(kFloats, whole) - splat(unsigned_zero), splat(scale), x[v]);
    }
  }

  template <int kVectors>
  HWY_INLINE void take(const Vec (&x)[kVectors], int64_t row, int64_t column, int64_t count) const {
    const int64_t first = row * pitch + column;
    if (!bytes) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v)
          store(x[v], reinterpret_cast<float*>(data) + first + v * kLanes, count);
      return;
    }
    uint8_t part[kLanes];
    uint8_t* target = count < kLanes ? part : reinterpret_cast<uint8_t*>(data) + first;
    Integers whole[kVectors];
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {  // The bits of floats that are not negative rise with them.
      const Vec steps = larger(hn::MulAdd(x[v], splat(inverse), splat(kByteRounder)), splat(0));
      whole[v] = hn::BitCast(kIntegers, steps) - hn::BitCast(kIntegers, splat(kByteRounder - unsigned_zero));
    }
    store_bytes(whole, flip, target);
    if (count < kLanes) std::memcpy(data + first, part, count);
  }
};

// Down a strip of columns, whose scales and biases stay in registers. `count` is the columns in each vector.
template <Kind kKind, int kVectors>
HWY_INLINE void requantize_strip(const Requantization& task, int64_t column, int64_t count) {
  const IntegerSums sums = task.sums;
  const Activation activation = task.activation;
  const Stream before(task.before);
  const Stream after(task.after);
  const Stream result(task.result);
  Vec scales[kVectors];
  Vec bias[kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
    scales[v] = sums.scales != nullptr ? load(sums.scales + column + v * kLanes, count) : splat(0);
    bias[v] = sums.scales != nullptr ? load(sums.bias + column + v * kLanes, count) : splat(0);
  }
  for (int64_t row = 0, rows = task.rows; row < rows; ++row) {
    Vec x[kVectors];
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) x[v] =
        load(sums.data + row * sums.pitch + column + v * kLanes, count);
    if (sums.scales != nullptr) {
      PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) x[v] =
          hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(kIntegers, x[v])), scales[v], bias[v]);
    }
    before.add_to(x, row, column, count);
    apply_activation<kKind>(activation, x);
    after.add_to(x, row, column, count);
    result.take(x, row, column, count);
  }
}

template <Kind kKind>
void requantize_as(const Requantization& task) {
  int64_t c = 0;
  for (; c + 4 * kLanes <= task.columns; c += 4 * kLanes) requantize_strip<kKind, 4>(task, c, kLanes);
  for (; c + 2 * kLanes <= task.columns; c += 2 * kLanes) requantize_strip<kKind, 2>(task, c, kLanes);
  for (; c < task.columns; c += kLanes) requantize_strip<kKind, 1>(task, c, task.columns - c);
}

void requantize(const Requantization& task) {
  constexpr Requantize kKinds[] = {requantize_as<Kind::kNone>,      requantize_as<Kind::kClamp>,
                                   requantize_as<Kind::kLeaky>,     requantize_as<Kind::kSilu>,
                                   requantize_as<Kind::kHardSwish>, requantize_as<Kind::kGelu>};
  kKinds[static_cast<int>(task.activation.kind)](task);
}

void add_bytes(const ByteSum& task) {
  const ByteSum sum = task;  // A copy cannot alias the stores.
  const Stream first(sum.first);
  const Stream second(sum.second);
  const Stream result(sum.result);
  const auto add = [&]<int kVectors>(int64_t row, int64_t column, int64_t count) HWY_ATTR {
    Vec x[kVectors];
    PLANISH_UNROLL for (Vec& one : x) one = splat(0);
    first.add_to(x, row, column, count);
    second.add_to(x, row, column, count);
    PLANISH_UNROLL for (Vec& one : x) one = clamped(one, sum.low, sum.high);
    result.take(x, row, column, count);
  };
  for (int64_t row = 0; row < sum.rows; ++row) {
    int64_t c = 0;
    for (; c + 4 * kLanes <= sum.columns; c += 4 * kLanes) add.operator()<4>(row, c, kLanes);
    for (; c < sum.columns; c += kLanes) add.operator()<1>(row, c, sum.columns - c);
  }
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
Requantize requantize_kernel(Isa isa) { return PLANISH_FOR_ISA(isa, requantize); }
AddBytes add_bytes_kernel(Isa isa) { return PLANISH_FOR_ISA(isa, add_bytes); }
}  // namespace planish::cpu
#endif
