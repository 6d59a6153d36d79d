// Parameters of the kernels that the tuner checks tactics with.
#pragma once

#include "base.h"

namespace planish::cuda {

constexpr int kCheckingCtas = 512;
constexpr int kCheckingThreads = 512;

// Chosen at run time, so that one compilation serves every type. Integers go by their size alone, but for bytes, in
// which a convolution may be off by one.
enum class Element : u8 { kHalf, kBFloat16, kFloat, kDouble, kUint8, kInt8, kInt16, kInt32, kInt64 };

struct FillRandomParams {
  u64 target;
  i64 count;
  Element element;
  u32 seed;
};

struct CompareParams {
  u64 found;
  u64 expected;
  u64 sums;  // Two doubles for each CTA: the error and the norm.
  i64 count;
  Element element;
};

}  // namespace planish::cuda
