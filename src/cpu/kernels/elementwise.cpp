#include "cpu/kernels/elementwise.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= kMaxLanes);

HWY_INLINE Vec truth(decltype(hn::FirstN(kFloats, 0)) mask) { return hn::IfThenElseZero(mask, splat(1)); }

template <Fn kFn>
HWY_INLINE Vec compute(Vec a, Vec b, Vec c) {
  if constexpr (kFn == Fn::kNeg) return hn::Neg(a);
  if constexpr (kFn == Fn::kAbs) return hn::Abs(a);
  if constexpr (kFn == Fn::kSign) return hn::IfThenElse(hn::Abs(a) > splat(0), hn::CopySignToAbs(splat(1), a), a);
  if constexpr (kFn == Fn::kNot) return splat(1) - a;
  if constexpr (kFn == Fn::kFloor) return hn::Floor(a);
  if constexpr (kFn == Fn::kCeil) return hn::Ceil(a);
  if constexpr (kFn == Fn::kRound) return hn::Round(a);
  if constexpr (kFn == Fn::kSqrt) return hn::Sqrt(a);
  if constexpr (kFn == Fn::kExp) return exp(a);
  if constexpr (kFn == Fn::kLog) return log(a);
  if constexpr (kFn == Fn::kSigmoid || kFn == Fn::kSilu) {
    Vec divisor[] = {a};
    sigmoid_divisors(divisor);
    return (kFn == Fn::kSilu ? a : splat(1)) / divisor[0];
  }
  if constexpr (kFn == Fn::kSoftplus) return softplus(a);
  if constexpr (kFn == Fn::kTanh) return tanh(a);
  if constexpr (kFn == Fn::kErf) return erf(a);
  if constexpr (kFn == Fn::kAdd) return a + b;
  if constexpr (kFn == Fn::kSub) return a - b;
  if constexpr (kFn == Fn::kMul) return a * b;
  if constexpr (kFn == Fn::kDiv) return a / b;
  if constexpr (kFn == Fn::kMin) return minimum(a, b);
  if constexpr (kFn == Fn::kMax) return maximum(a, b);
  if constexpr (kFn == Fn::kAnd) return hn::And(a, b);
  if constexpr (kFn == Fn::kOr) return hn::Or(a, b);
  if constexpr (kFn == Fn::kXor) return hn::Xor(a, b);
  if constexpr (kFn == Fn::kEqual) return truth(a == b);
  if constexpr (kFn == Fn::kLess) return truth(a < b);
  if constexpr (kFn == Fn::kLessEqual) return truth(a <= b);
  return hn::IfThenElse(a == splat(0), c, b);
}

HWY_INLINE const float* address(const Source& source, int64_t i) {
  return reinterpret_cast<const float*>(source.data) + (i & source.mask);
}

template <Fn kFn>
void apply(const Call& call) {
  // As many vectors at a time as a constant has, but for the functions that are long enough already.
  constexpr int64_t kStep = kLanes == 1 || (kFn >= Fn::kExp && kFn < Fn::kAdd) ? kLanes : kMaxLanes;
  const std::array<Source, 3> sources = call.sources;
  auto* result = reinterpret_cast<float*>(call.result);
  for (int64_t i = 0, count = call.count; i < count; i += kStep) {
    PLANISH_UNROLL for (int64_t lane = 0; lane < kStep; lane += kLanes) {
      const Vec a = load(address(sources[0], i) + lane);
      const Vec b = kFn >= Fn::kAdd ? load(address(sources[1], i) + lane) : a;
      const Vec c = kFn == Fn::kSelect ? load(address(sources[2], i) + lane) : a;
      store(compute<kFn>(a, b, c), result + i + lane);
    }
  }
}

template <Fn... kFns>
Operation operation_among(Fn fn) {
  Operation found = nullptr;
  ((found = fn == kFns ? apply<kFns> : found), ...);
  return found;
}

// As convert(): NaN gives 0, and the rest saturate at 64 bits before they wrap.
template <int kLowest>
void to_byte(const Call& call) {
  const Source source = call.sources[0];
  auto* result = reinterpret_cast<float*>(call.result);
  for (int64_t i = 0, count = call.count; i < count; i += kLanes) {
    const Vec x = load(address(source, i));
    const Vec finite = hn::IfThenElseZero(hn::Abs(x) < splat(0x1p63F), hn::Trunc(x));
    const Vec whole = hn::IfThenElse(x >= splat(0x1p63F), splat(-1), finite);
    const Vec rest = whole - hn::Floor(whole * splat(1.0F / 256)) * splat(256);
    store(hn::IfThenElse(rest < splat(kLowest + 256), rest, rest - splat(256)), result + i);
  }
}

using Kind = Activation::Kind;

// `count` is the number of floats in each of the vectors.
template <Kind kKind, int kVectors>
HWY_INLINE void activate_vectors(const Activation& activation, float* data, const float* residual, int64_t column,
                                 int64_t count = kLanes) {
  Vec x[kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) x[v] = load(data + column + v * kLanes, count);
  apply_activation<kKind>(activation, x);
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v, column += kLanes)
      store(residual != nullptr ? x[v] + load(residual + column, count) : x[v], data + column, count);
}

template <Kind kKind>
void activate_rows(const Activation activation, float* data, int64_t pitch, const float* residual,
                   int64_t residual_pitch, int64_t rows, int64_t columns) {
  if (pitch == columns && (residual == nullptr || residual_pitch == columns)) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row, data += pitch) {
    const float* addend = residual != nullptr ? residual + row * residual_pitch : nullptr;
    int64_t c = 0;
    for (; c + 4 * kLanes <= columns; c += 4 * kLanes) activate_vectors<kKind, 4>(activation, data, addend, c);
    for (; c + 2 * kLanes <= columns; c += 2 * kLanes) activate_vectors<kKind, 2>(activation, data, addend, c);
    for (; c < columns; c += kLanes) activate_vectors<kKind, 1>(activation, data, addend, c, columns - c);
  }
}

void activate(const Activation& activation, float* data, int64_t pitch, const float* residual, int64_t residual_pitch,
              int64_t rows, int64_t columns) {
  auto kernel = activate_rows<Kind::kNone>;
  if (activation.kind == Kind::kLeaky) kernel = activate_rows<Kind::kLeaky>;
  if (activation.kind == Kind::kSilu) kernel = activate_rows<Kind::kSilu>;
  if (activation.kind == Kind::kHardSwish) kernel = activate_rows<Kind::kHardSwish>;
  if (activation.kind == Kind::kGelu) kernel = activate_rows<Kind::kGelu>;
  kernel(activation, data, pitch, residual, residual_pitch, rows, columns);
}

void snap(const Grid& grid, float* data, int64_t pitch, int64_t rows, int64_t columns) {
  if (pitch == columns) columns *= std::exchange(rows, 1);
  const auto [step, low, high] = grid;
  const Vec inverse = splat(1 / step);
  for (int64_t row = 0; row < rows; ++row, data += pitch) {
    HWY_UNROLL(4)
    for (int64_t c = 0; c < columns; c += kLanes)
      store(clamped(hn::Round(load(data + c, columns - c) * inverse), low, high) * splat(step), data + c, columns - c);
  }
}

constexpr ElementwiseKernels kKernels = {
    operation_among<Fn::kNeg, Fn::kAbs, Fn::kSign, Fn::kNot, Fn::kFloor, Fn::kCeil, Fn::kRound, Fn::kSqrt, Fn::kExp,
                    Fn::kLog, Fn::kSigmoid, Fn::kSilu, Fn::kSoftplus, Fn::kTanh, Fn::kErf, Fn::kAdd, Fn::kSub, Fn::kMul,
                    Fn::kDiv, Fn::kMin, Fn::kMax, Fn::kAnd, Fn::kOr, Fn::kXor, Fn::kEqual, Fn::kLess, Fn::kLessEqual,
                    Fn::kSelect>,
    to_byte<-128>, to_byte<0>, activate, snap};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const ElementwiseKernels& elementwise_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
