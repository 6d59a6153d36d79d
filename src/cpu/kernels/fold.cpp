#include "cpu/kernels/fold.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/fold.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

enum class Kind : uint8_t { kSum, kProduct, kMaximum, kMinimum };

template <Kind kKind>
constexpr float kNeutral = kKind == Kind::kSum       ? 0
                           : kKind == Kind::kProduct ? 1
                           : kKind == Kind::kMaximum ? -INFINITY
                                                     : INFINITY;

template <Kind kKind>
HWY_INLINE Vec combine(Vec a, Vec b) {
  if constexpr (kKind == Kind::kSum) return a + b;
  if constexpr (kKind == Kind::kProduct) return a * b;
  return kKind == Kind::kMaximum ? maximum(a, b) : minimum(a, b);
}

HWY_INLINE Vec load_or(float filler, const float* source, int64_t count) {
  return count >= kLanes ? load(source)
                         : hn::IfThenElse(hn::FirstN(kFloats, count), load(source, count), splat(filler));
}

template <Kind kKind>
HWY_INLINE float fold_lanes(Vec x) {
  if constexpr (kKind == Kind::kSum) return hn::GetLane(hn::SumOfLanes(kFloats, x));
  float lanes[2 * kLanes] = {};
  for (int64_t half = kLanes / 2; half > 0; half /= 2) {
    store(x, lanes);
    x = combine<kKind>(x, load(lanes + half));
  }
  return hn::GetLane(x);
}

// In every lane. Highway's emulated vectors would give the lowest float for lanes that are all -inf.
HWY_INLINE Vec largest_lane(Vec x) {
  return HWY_TARGET == HWY_EMU128 ? splat(fold_lanes<Kind::kMaximum>(x)) : hn::MaxOfLanes(kFloats, x);
}

template <Kind kKind>
void fold_each_row(const float* x, int64_t pitch, int64_t rows, int64_t columns, float* results) {
  for (int64_t row = 0; row < rows; ++row, x += pitch) {
    Vec even = splat(kNeutral<kKind>);
    Vec odd = even;
    int64_t c = 0;
    for (; c + 2 * kLanes <= columns; c += 2 * kLanes) {
      even = combine<kKind>(even, load(x + c));
      odd = combine<kKind>(odd, load(x + c + kLanes));
    }
    for (; c < columns; c += kLanes) even = combine<kKind>(even, load_or(kNeutral<kKind>, x + c, columns - c));
    results[row] = fold_lanes<kKind>(combine<kKind>(even, odd));
  }
}

template <Kind kKind>
void fold_each_column(const float* x, int64_t pitch, int64_t rows, int64_t columns, float* results) {
  for (int64_t c = 0; c < columns; c += kLanes) {
    Vec result = splat(kNeutral<kKind>);
    for (int64_t row = 0; row < rows; ++row) result = combine<kKind>(result, load(x + row * pitch + c, columns - c));
    store(result, results + c, columns - c);
  }
}

void softmax_of_rows(const float* x, int64_t x_pitch, float* y, int64_t y_pitch, int64_t rows, int64_t columns,
                     bool logarithm) {
  constexpr int64_t kRun = 64 * kLanes;  // Added up in float; the runs are added up in double.
  for (int64_t row = 0; row < rows; ++row, x += x_pitch, y += y_pitch) {
    Vec largest = splat(-INFINITY);
    for (int64_t c = 0; c < columns; c += kLanes) largest = larger(load_or(-INFINITY, x + c, columns - c), largest);
    largest = largest_lane(largest);

    double total = 0;
    for (int64_t first = 0; first < columns; first += kRun) {
      Vec sum = splat(0);
      for (int64_t c = first; c < HWY_MIN(columns, first + kRun); c += kLanes) {
        const Vec shifted = load_or(-INFINITY, x + c, columns - c) - largest;
        const Vec power = exp(shifted);
        sum = sum + power;
        store(logarithm ? shifted : power, y + c, columns - c);
      }
      total += fold_lanes<Kind::kSum>(sum);
    }

    const Vec sum = splat(static_cast<float>(total));
    const Vec factor = logarithm ? splat(1) : splat(1) / sum;
    const Vec addend = logarithm ? hn::Neg(log(sum)) : splat(0);
    for (int64_t c = 0; c < columns; c += kLanes)
      store(hn::MulAdd(load(y + c, columns - c), factor, addend), y + c, columns - c);
  }
}

void softmax_of_columns(const float* x, int64_t x_pitch, float* y, int64_t y_pitch, int64_t rows, int64_t columns,
                        bool logarithm) {
  for (int64_t left = columns; left > 0; left -= kLanes, x += kLanes, y += kLanes) {
    Vec largest = splat(-INFINITY);
    for (int64_t row = 0; row < rows; ++row) largest = larger(load(x + row * x_pitch, left), largest);
    Vec sum = splat(0);
    for (int64_t row = 0; row < rows; ++row) {
      const Vec shifted = load(x + row * x_pitch, left) - largest;
      const Vec power = exp(shifted);
      sum = sum + power;
      store(logarithm ? shifted : power, y + row * y_pitch, left);
    }
    const Vec factor = logarithm ? splat(1) : splat(1) / sum;
    const Vec addend = logarithm ? hn::Neg(log(sum)) : splat(0);
    for (int64_t row = 0; row < rows; ++row)
      store(hn::MulAdd(load(y + row * y_pitch, left), factor, addend), y + row * y_pitch, left);
  }
}

// The sum of term(column, floats left) over the vectors of a row, in chains that hide the latency of an addition.
template <class Term>
HWY_INLINE float sum_over(int64_t length, const Term& term) {
  Vec sums[] = {splat(0), splat(0), splat(0), splat(0)};
  int64_t c = 0;
  for (; c + 4 * kLanes <= length; c += 4 * kLanes) {
    PLANISH_UNROLL for (int i = 0; i < 4; ++i) sums[i] = sums[i] + term(c + i * kLanes, kLanes);
  }
  for (; c < length; c += kLanes) sums[0] = sums[0] + term(c, length - c);
  return fold_lanes<Kind::kSum>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

void norm(const NormRow& row) {
  const NormRow r = row;  // A copy cannot alias the stores.
  const auto length = static_cast<float>(r.length);
  const auto input = [&](int64_t c, int64_t left) HWY_ATTR {
    return r.residual != nullptr ? load(r.x + c, left) + load(r.residual + c, left) : load(r.x + c, left);
  };
  const Vec mean = splat(r.centred ? sum_over(r.length, input) / length : 0);
  const float squares = sum_over(r.length, [&](int64_t c, int64_t left) HWY_ATTR {
    const Vec x = input(c, left) - mean;
    return left >= kLanes ? x * x : hn::IfThenElseZero(hn::FirstN(kFloats, left), x * x);
  });
  const Vec factor = splat(1 / std::sqrt(squares / length + r.epsilon));
  for (int64_t c = 0, left = r.length; left > 0; c += kLanes, left -= kLanes)
    store(hn::MulAdd((input(c, left) - mean) * factor, load(r.scale + c, left), load(r.bias + c, left)), r.y + c, left);
}

void attention_weights(float* row, const float* mask, int64_t length, float scale, bool zeroes_nan) {
  Vec largest = splat(-INFINITY);
  for (int64_t c = 0, left = length; left > 0; c += kLanes, left -= kLanes) {
    Vec score = hn::MulAdd(load(row + c), splat(scale), mask != nullptr ? load(mask + c, left) : splat(0));
    if (left < kLanes) score = hn::IfThenElse(hn::FirstN(kFloats, left), score, splat(-INFINITY));
    largest = larger(score, largest);
    store(score, row + c);
  }
  largest = largest_lane(largest);
  const float total = sum_over(length, [&](int64_t c, int64_t /*left*/) HWY_ATTR {
    const Vec power = exp2_plus(larger(splat(-88), load(row + c) - largest), kLog2E, 0);
    store(power, row + c);
    return power;
  });
  const bool zero = zeroes_nan && std::isnan(total);
  const Vec factor = splat(1 / total);
  for (int64_t c = 0; c < length; c += kLanes) store(zero ? splat(0) : load(row + c) * factor, row + c);
}

template <Kind kKind>
constexpr Folds kFolds = {fold_each_row<kKind>, fold_each_column<kKind>};

constexpr FoldKernels kKernels = {kFolds<Kind::kSum>,
                                  kFolds<Kind::kProduct>,
                                  kFolds<Kind::kMaximum>,
                                  kFolds<Kind::kMinimum>,
                                  softmax_of_rows,
                                  softmax_of_columns,
                                  norm,
                                  attention_weights};

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
const FoldKernels& fold_kernels(Isa isa) { return PLANISH_FOR_ISA(isa, kKernels); }
}  // namespace planish::cpu
#endif
