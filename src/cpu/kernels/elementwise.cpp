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
  if constexpr (kFn == Fn::kSigmoid) return sigmoid(a);
  if constexpr (kFn == Fn::kSilu) return silu(a);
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

template <Kind kKind>
HWY_INLINE Vec activated(Vec x, const Activation& activation) {
  if constexpr (kKind == Kind::kClamp) return clamped(x, activation.low, activation.high);
  if constexpr (kKind == Kind::kLeaky) return hn::IfThenElse(x < splat(0), x * splat(activation.slope), x);
  if constexpr (kKind == Kind::kSilu) return silu(x);
  return x;
}

template <Kind kKind>
void activate_rows(const Activation activation, float* data, int64_t pitch, const float* residual,
                   int64_t residual_pitch, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, data += pitch) {
    const float* addend = residual != nullptr ? residual + row * residual_pitch : nullptr;
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) {
      const Vec y = activated<kKind>(load(data + c), activation);
      store(addend != nullptr ? y + load(addend + c) : y, data + c);
    }
    if (const int64_t rest = columns - c; rest > 0) {
      const Vec y = activated<kKind>(load(data + c, rest), activation);
      store(addend != nullptr ? y + load(addend + c, rest) : y, data + c, rest);
    }
  }
}

void activate(const Activation& activation, float* data, int64_t pitch, const float* residual, int64_t residual_pitch,
              int64_t rows, int64_t columns) {
  constexpr std::array kByKind = {activate_rows<Kind::kNone>, activate_rows<Kind::kClamp>, activate_rows<Kind::kLeaky>,
                                  activate_rows<Kind::kSilu>};
  kByKind[static_cast<size_t>(activation.kind)](activation, data, pitch, residual, residual_pitch, rows, columns);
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
