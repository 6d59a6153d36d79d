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
constexpr hn::ScalableTag<uint32_t> kWords;
constexpr float kByteRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.

// Rows, with what their conversions need at hand.
struct Stream {
  std::byte* data;
  int64_t pitch;
  bool bytes;
  uint8_t flip = 0;  // Makes a signed byte unsigned.
  float scale = 1, inverse = 1, zero = 0, unsigned_zero = 0;

  explicit Stream(const Rows& rows) : data(rows.data), pitch(rows.pitch), bytes(rows.quantizer.has_value()) {
    if (!rows.quantizer) return;
    flip = static_cast<uint8_t>(rows.quantizer->lowest());
    scale = rows.quantizer->scale;
    inverse = 1 / scale;
    zero = static_cast<float>(rows.quantizer->zero);
    unsigned_zero = zero + static_cast<float>(flip);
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
    PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec steps = hn::MulAdd(x[v], splat(inverse), splat(kByteRounder));
      const Vec whole = clamped(steps, kByteRounder - unsigned_zero, kByteRounder - unsigned_zero + 255) + splat(zero);
      hn::StoreU(hn::TruncateTo(kBytes, hn::BitCast(kWords, whole)), kBytes, target + v * kLanes);
    }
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
