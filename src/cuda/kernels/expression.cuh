// What a generated expression calls, and how its inputs are loaded. ir/expr.h says what each function means.
#pragma once

#include "element.cuh"

namespace planish::cuda {

template <class T>
constexpr bool kSigned = T(-1) < T(0);

#define PLANISH_FUNCTION \
  template <class T>     \
  PLANISH_DEVICE static T
#define PLANISH_BUILT_IN(name) \
  PLANISH_FUNCTION name(T x) { return ::name(x); }

// T is a computed type. Integers go through u64, which wraps.
struct Math {
  // clang-format off
  PLANISH_BUILT_IN(floor) PLANISH_BUILT_IN(ceil) PLANISH_BUILT_IN(sqrt) PLANISH_BUILT_IN(exp) PLANISH_BUILT_IN(log)
  PLANISH_BUILT_IN(tanh) PLANISH_BUILT_IN(erf) PLANISH_BUILT_IN(sin) PLANISH_BUILT_IN(cos) PLANISH_BUILT_IN(tan)
  PLANISH_BUILT_IN(asin) PLANISH_BUILT_IN(acos) PLANISH_BUILT_IN(atan) PLANISH_BUILT_IN(sinh) PLANISH_BUILT_IN(cosh)
  PLANISH_BUILT_IN(asinh) PLANISH_BUILT_IN(acosh) PLANISH_BUILT_IN(atanh)
  PLANISH_FUNCTION round(T x) { return ::rint(x); }
  // clang-format on

  // Within about 1e-6 of the result, for a fifth of the instructions.
  PLANISH_DEVICE static float sigmoid(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * -1.44269504F));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + result));
    return result;
  }
  PLANISH_DEVICE static double sigmoid(double x) { return 1 / (1 + ::exp(-x)); }
  PLANISH_FUNCTION silu(T x) { return x * sigmoid(x); }
  PLANISH_FUNCTION softplus(T x) { return max(x, T(0)) + ::log1p(::exp(-::fabs(x))); }

  template <class T>
  PLANISH_DEVICE static bool negative(T x) {
    if constexpr (kSigned<T>) return x < 0;
    return false;
  }
  template <class T>
  using Wrapping = If<kReal<T>, T, u64>;

  PLANISH_FUNCTION neg(T x) { return T(-Wrapping<T>(x)); }
  PLANISH_FUNCTION abs(T x) {
    if constexpr (kReal<T>) return ::fabs(x);
    return negative(x) ? neg(x) : x;
  }
  PLANISH_FUNCTION sign(T x) { return negative(x) ? T(-1) : x > T(0) ? T(1) : x; }
  PLANISH_FUNCTION add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
  PLANISH_FUNCTION sub(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
  PLANISH_FUNCTION mul(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
  // Never contracted with an addition: a floor or a comparison further on could then go the other way.
  PLANISH_DEVICE static float mul(float a, float b) { return __fmul_rn(a, b); }
  PLANISH_DEVICE static double mul(double a, double b) { return __dmul_rn(a, b); }

  PLANISH_FUNCTION div(T a, T b) {
    if constexpr (kReal<T>) return a / b;
    return b == T(0) || (kSigned<T> && b == T(-1)) ? mul(a, b) : T(a / b);
  }
  PLANISH_FUNCTION rem(T a, T b) {
    if constexpr (kReal<T>) {
      return ::fmod(a, b);
    } else {
      return b == T(0) || (kSigned<T> && b == T(-1)) ? T(0) : T(a % b);
    }
  }
  PLANISH_FUNCTION mod(T a, T b) {
    const T rest = rem(a, b);
    return rest != T(0) && negative(rest) != negative(b) ? add(rest, b) : rest;
  }
  PLANISH_FUNCTION pow(T a, T b) {
    if constexpr (kReal<T>) {
      return ::pow(a, b);
    } else {
      if (negative(b) && a != T(1) && a != T(-1)) return T(0);
      u64 power = 1;
      for (u64 base = a, exponent = b; exponent != 0; exponent >>= 1, base *= base)
        if (exponent % 2 != 0) power *= base;
      return T(power);
    }
  }

  PLANISH_FUNCTION min(T a, T b) { return a != a || a < b ? a : b; }
  PLANISH_FUNCTION max(T a, T b) { return a != a || a > b ? a : b; }
#if PLANISH_ARCH >= 800
  PLANISH_DEVICE static float min(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
  PLANISH_DEVICE static float max(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif

  PLANISH_FUNCTION bit_not(T x) { return T(~x); }
  PLANISH_DEVICE static bool bit_not(bool x) { return !x; }
  PLANISH_FUNCTION bit_and(T a, T b) { return T(a & b); }
  PLANISH_FUNCTION bit_or(T a, T b) { return T(a | b); }
  PLANISH_FUNCTION bit_xor(T a, T b) { return T(a ^ b); }
  PLANISH_FUNCTION shift_left(T a, T b) { return u64(b) < 64 ? T(u64(a) << b) : T(0); }
  PLANISH_FUNCTION shift_right(T a, T b) { return u64(b) < 64 ? T(If<kSigned<T>, i64, u64>(a) >> b) : T(-negative(a)); }

  template <class T>
  PLANISH_DEVICE static bool equal(T a, T b) {
    return a == b;
  }
  template <class T>
  PLANISH_DEVICE static bool less(T a, T b) {
    return a < b;
  }
  template <class T>
  PLANISH_DEVICE static bool less_equal(T a, T b) {
    return a <= b;
  }
  PLANISH_FUNCTION select(bool condition, T a, T b) { return condition ? a : b; }
};

// For an expression that is smooth and whose result is rounded to 16 bits.
struct NarrowMath : Math {
  using Math::div;
  using Math::erf;
  using Math::mul;
  using Math::silu;
  using Math::tanh;

  PLANISH_DEVICE static float mul(float a, float b) { return a * b; }
  PLANISH_DEVICE static float div(float a, float b) {
    asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#if PLANISH_ARCH >= 750
  PLANISH_DEVICE static float tanh(float x) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
  // One special function in place of two: they are what bounds an epilogue.
  PLANISH_DEVICE static float silu(float x) {
    const float half = 0.5F * x;
    return fmaf(half, tanh(half), half);
  }
  // A minimax fit, within 4e-5 but for tanh's own error. The polynomial would turn back a little beyond 4.
  PLANISH_DEVICE static float erf(float x) {
    const float square = fminf(x * x, 16);
    return tanh(x * fmaf(square, fmaf(square, -0.00178647F, 0.10408119F), 1.12814338F));
  }
#endif
};

// Operand number kIndex of a kernel: its stored type, and whether a thread's elements are one aligned vector.
template <int kIndexValue, class T, bool kVectorValue = false>
struct Slot {
  static constexpr int kIndex = kIndexValue;
  static constexpr bool kVector = kVectorValue;
  using Type = T;
};

// A thread's kCount elements of an input. load() takes the first `valid`, which for a vector are all or none.
template <class Input, int kCount, bool kVector = Input::kVector>
struct Fragment {
  using T = typename Input::Type;
  Computed<T> values[kCount];

  PLANISH_DEVICE void load(u64 address, i64 stride, int valid) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kSame<Computed<T>, float>) {
        values[i] = widen(load_if(i < valid, global<T>(address) + i * stride));
      } else {
        values[i] = i < valid ? global<T>(address)[i * stride] : T(0);
      }
    }
  }
  PLANISH_DEVICE Computed<T> operator[](int i) const { return values[i]; }
  PLANISH_DEVICE void flip(u32) {}
};

template <class Input, int kCount>
struct Fragment<Input, kCount, true> {
  Vector<typename Input::Type, kCount> vector;

  PLANISH_DEVICE void load(u64 address, i64, int valid) { vector = vector.load(address, valid > 0); }
  PLANISH_DEVICE float operator[](int i) const { return vector[i]; }
  PLANISH_DEVICE void flip(u32 bits) {
#pragma unroll
    for (u32& word : vector.words) word ^= bits;
  }
};

template <int kCount, class... Inputs>
struct Fragments : Fragment<Inputs, kCount>... {
  template <class Input>
  PLANISH_DEVICE Fragment<Input, kCount>& of() {
    return *this;
  }
};

}  // namespace planish::cuda
