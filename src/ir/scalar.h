// What each function of an expression means for one element. `b` is ignored by those that take one operand.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/expr.h"

namespace planish {

inline double real_function(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::kNeg: return -a;
    case Fn::kAbs: return std::abs(a);
    case Fn::kSign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Fn::kFloor: return std::floor(a);
    case Fn::kCeil: return std::ceil(a);
    case Fn::kRound: return std::nearbyint(a);
    case Fn::kSqrt: return std::sqrt(a);
    case Fn::kExp: return std::exp(a);
    case Fn::kLog: return std::log(a);
    case Fn::kSigmoid: return 1 / (1 + std::exp(-a));
    case Fn::kSilu: return a / (1 + std::exp(-a));
    case Fn::kSoftplus: return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case Fn::kTanh: return std::tanh(a);
    case Fn::kErf: return std::erf(a);
    case Fn::kSin: return std::sin(a);
    case Fn::kCos: return std::cos(a);
    case Fn::kTan: return std::tan(a);
    case Fn::kAsin: return std::asin(a);
    case Fn::kAcos: return std::acos(a);
    case Fn::kAtan: return std::atan(a);
    case Fn::kSinh: return std::sinh(a);
    case Fn::kCosh: return std::cosh(a);
    case Fn::kAsinh: return std::asinh(a);
    case Fn::kAcosh: return std::acosh(a);
    case Fn::kAtanh: return std::atanh(a);
    case Fn::kAdd: return a + b;
    case Fn::kSub: return a - b;
    case Fn::kMul: return a * b;
    case Fn::kDiv: return a / b;
    case Fn::kRem: return std::fmod(a, b);
    case Fn::kMod: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fn::kPow: return std::pow(a, b);
    case Fn::kMin: return std::isnan(a) || a < b ? a : b;
    case Fn::kMax: return std::isnan(a) || a > b ? a : b;
    case Fn::kEqual: return a == b;
    case Fn::kLess: return a < b;
    default: PLANISH_ASSERT(fn == Fn::kLessEqual); return a <= b;
  }
}

// T is int64_t or uint64_t. The caller wraps the result to the real width.
template <class T>
[[gnu::always_inline]] inline uint64_t integer_function(Fn fn, T a, T b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto negative = [](T value) { return std::is_signed_v<T> && static_cast<int64_t>(value) < 0; };
  const bool by_minus_one = negative(b) && y == ~uint64_t{0};  // The lowest value would trap.
  switch (fn) {
    case Fn::kNeg: return -x;
    case Fn::kAbs: return negative(a) ? -x : x;
    case Fn::kSign: return negative(a) ? ~uint64_t{0} : uint64_t{a != 0};
    case Fn::kNot: return ~x;
    case Fn::kAdd: return x + y;
    case Fn::kSub: return x - y;
    case Fn::kMul: return x * y;
    case Fn::kDiv: return b == 0 || by_minus_one ? x * y : a / b;
    case Fn::kRem:
    case Fn::kMod: {
      const T rest = b == 0 || by_minus_one ? 0 : a % b;
      return fn == Fn::kMod && rest != 0 && negative(rest) != negative(b) ? rest + b : rest;
    }
    case Fn::kPow: {
      if (negative(b) && x != 1 && x != ~uint64_t{0}) return 0;
      uint64_t power = 1;
      for (uint64_t base = x, exponent = y; exponent != 0; exponent >>= 1, base *= base)
        if (exponent % 2 != 0) power *= base;
      return power;
    }
    case Fn::kMin: return std::min(a, b);
    case Fn::kMax: return std::max(a, b);
    case Fn::kAnd: return x & y;
    case Fn::kOr: return x | y;
    case Fn::kXor: return x ^ y;
    case Fn::kShiftLeft: return y < 64 ? x << y : 0;
    case Fn::kShiftRight: return y < 64 ? a >> y : -uint64_t{negative(a)};
    case Fn::kEqual: return a == b;
    case Fn::kLess: return a < b;
    default: PLANISH_ASSERT(fn == Fn::kLessEqual); return a <= b;
  }
}

}  // namespace planish
