// What the host and the kernels share. The .h files here include no others: NVRTC has no standard library.
#pragma once

namespace planish::cuda {

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
constexpr int align_up(int a, int b) { return divide_up(a, b) * b; }
constexpr int min_of(int a, int b) { return a < b ? a : b; }

// Kernels number their threads' work in 31 bits. Addresses and strides have 64.
constexpr i64 kMaxIndex = 0x7fff0000;

// The first argument of every kernel: its place among those of its queue.
struct Turn {
  bool independent;    // Of all that may still be running: it need not wait before its work.
  bool release_early;  // The next kernel may launch at once, not only when the one before has ended.
  bool odd;            // Alternates from one launch to the next.
};

// Division by multiplication, exact for dividends below 2^31.
struct Divisor {
  u32 value;
  u32 multiplier;
  u32 shift;

  // An extent of 0 is never divided by, and counts as 1.
  static constexpr Divisor of(i64 extent) {
    const u32 value = extent > 0 ? static_cast<u32>(extent) : 1;
    u32 shift = 31;
    while ((1ULL << (shift - 31)) < value) ++shift;
    return {value, static_cast<u32>((1ULL << shift) / value + 1), shift};
  }
  constexpr u32 divide(u32 x) const { return static_cast<u32>(u64{x} * multiplier >> shift); }
  // Takes the last digit off a number in this base.
  constexpr u32 peel(u32& number) const {
    const u32 rest = divide(number);
    const u32 digit = number - rest * value;
    number = rest;
    return digit;
  }
};

}  // namespace planish::cuda
