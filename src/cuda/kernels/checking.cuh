// Fills tensors with random numbers, and compares them, without a trip to the host.
#pragma once

#include "checking.h"
#include "expression.cuh"

namespace planish::cuda {

// Calls body(T{}, Bits{}), where Bits is an integer of T's size.
template <class Body>
PLANISH_DEVICE void visit_element(Element element, Body body) {
  switch (element) {
    case Element::kHalf: return body(Half{}, u16{});
    case Element::kBFloat16: return body(BFloat16{}, u16{});
    case Element::kFloat: return body(float{}, u32{});
    case Element::kDouble: return body(double{}, u64{});
    case Element::kUint8: return body(u8{}, u8{});
    case Element::kInt8: return body(i8{}, u8{});
    case Element::kInt16: return body(short{}, u16{});
    case Element::kInt32: return body(int{}, u32{});
    case Element::kInt64: return body(i64{}, u64{});
  }
}

template <class Body>
PLANISH_DEVICE void for_each_element(i64 count, Body body) {
#pragma unroll 1
  for (i64 i = blockIdx.x * kCheckingThreads + threadIdx.x; i < count; i += kCheckingCtas * kCheckingThreads) body(i);
}

template <class Config>
struct FillRandom {
  using Params = FillRandomParams;
  static constexpr int kThreads = kCheckingThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    begin_turn(turn);
    visit_element(p.element, [&](auto element, auto) {
      using T = decltype(element);
      constexpr int kBits = kSame<T, Half> ? 11 : kSame<T, BFloat16> ? 8 : 24;  // So that none rounds up to 1.
      for_each_element(p.count, [&](i64 i) {
        u64 bits = (i + (u64(p.seed) << 40) + 1) * 0x9e3779b97f4a7c15;  // SplitMix64.
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        const float real = float(i64(bits) >> (63 - kBits)) / (1 << kBits);
        global<T>(p.target)[i] = kReal<Computed<T>> ? convert<T>(real) : convert<T>(u32(bits >> 63));
      });
    });
  }
};

template <class Config>
struct Compare {
  using Params = CompareParams;
  static constexpr int kThreads = kCheckingThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    begin_turn(turn);
    double sums[2] = {};
    visit_element(p.element, [&](auto element, auto bits) {
      using T = decltype(element);
      using Bits = decltype(bits);
      for_each_element(p.count, [&](i64 i) {
        const double found = widen(global<T>(p.found)[i]), expected = widen(global<T>(p.expected)[i]);
        if (isfinite(expected)) sums[1] += expected * expected;
        if (global<Bits>(p.found)[i] == global<Bits>(p.expected)[i] || (isnan(found) && isnan(expected))) return;
        const double error = (found - expected) * (found - expected);
        // Large integers that differ may be one double.
        sums[0] += !isfinite(error) ? infinity() : kReal<Computed<T>> ? error : fmax(error, 1.0);
      });
    });
    double* partial = shared_memory<double>();
    for (int which = 0; which < 2; ++which) {
      partial[threadIdx.x] = sums[which];
      for (int half = kThreads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
      }
      if (threadIdx.x == 0) global<double>(p.sums)[2 * blockIdx.x + which] = partial[0];
      __syncthreads();
    }
  }
};

}  // namespace planish::cuda
