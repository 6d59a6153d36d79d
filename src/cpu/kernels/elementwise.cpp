#include "cpu/kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/math-inl.h"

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

HWY_INLINE Vec read(const Source& source, int64_t i) {
  return load(reinterpret_cast<const float*>(source.data) + (i & source.mask));
}

template <Fn kFn>
void apply(const Call& call) {
  const std::array<Source, 3> sources = call.sources;
  auto* result = reinterpret_cast<float*>(call.result);
  for (int64_t i = 0, count = call.count; i < count; i += kLanes) {
    const Vec a = read(sources[0], i);
    const Vec b = kFn >= Fn::kAdd ? read(sources[1], i) : a;
    store(compute<kFn>(a, b, kFn == Fn::kSelect ? read(sources[2], i) : a), result + i);
  }
}

template <Fn... kFns>
Operation operation_among(Fn fn) {
  Operation found = nullptr;
  ((found = fn == kFns ? apply<kFns> : found), ...);
  return found;
}

using Kind = Activation::Kind;

// `count` is the number of floats in each of the vectors.
template <Kind kKind, int kVectors>
HWY_INLINE void activate_vectors(const Activation& activation, float* data, const float* residual, int64_t column,
                                 int64_t count = kLanes) {
  Vec x[kVectors];
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v) x[v] = load(data + column + v * kLanes, count);
  if constexpr (kKind == Kind::kSilu) sigmoid_divisors(x);
  PLANISH_UNROLL for (int v = 0; v < kVectors; ++v, column += kLanes) {
    Vec y = x[v];
    if constexpr (kKind == Kind::kLeaky) y = hn::IfThenElse(y < splat(0), y * splat(activation.slope), y);
    if constexpr (kKind == Kind::kSilu) y = load(data + column, count) / y;
    store(residual != nullptr ? y + load(residual + column, count) : y, data + column, count);
  }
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
  const auto kernel = activation.kind == Kind::kSilu    ? activate_rows<Kind::kSilu>
                      : activation.kind == Kind::kLeaky ? activate_rows<Kind::kLeaky>
                                                        : activate_rows<Kind::kNone>;
  kernel(activation, data, pitch, residual, residual_pitch, rows, columns);
}

constexpr ElementwiseKernels kKernels = {
    operation_among<Fn::kNeg, Fn::kAbs, Fn::kSign, Fn::kNot, Fn::kFloor, Fn::kCeil, Fn::kRound, Fn::kSqrt, Fn::kExp,
                    Fn::kLog, Fn::kSigmoid, Fn::kSilu, Fn::kSoftplus, Fn::kTanh, Fn::kErf, Fn::kAdd, Fn::kSub, Fn::kMul,
                    Fn::kDiv, Fn::kMin, Fn::kMax, Fn::kAnd, Fn::kOr, Fn::kXor, Fn::kEqual, Fn::kLess, Fn::kLessEqual,
                    Fn::kSelect>,
    activate};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const ElementwiseKernels& elementwise_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
