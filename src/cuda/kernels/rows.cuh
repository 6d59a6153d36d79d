// What Norm and Attention share.
#pragma once

#include "loop.cuh"
#include "rows.h"

namespace planish::cuda {

// Stores the first `count` values, if that is positive, at an aligned address.
template <class T>
PLANISH_DEVICE void store_some(u64 address, const float (&values)[kRowVector], int count) {
  Vector<T, kRowVector>::of(values).store(address, count >= kRowVector);
  if (count <= 0 || count >= kRowVector) return;
#pragma unroll
  for (int i = 0; i < kRowVector - 1; ++i)
    if (i < count) global<T>(address)[i] = convert<T>(values[i]);
}

// Gives each of kLanes neighbouring lanes the sum of their values.
template <int kLanes>
PLANISH_DEVICE float sum_of_lanes(float value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

}  // namespace planish::cuda
