// From the number of an element to where it lies in each operand.
#pragma once

#include "expression.cuh"
#include "loop.h"

namespace planish::cuda {

// Offsets in elements. An `int` is cheaper, where the host knows that it is enough.
template <int kOperands, class Offset = i64>
struct Offsets {
  Offset of[kOperands] = {};

  Offsets() = default;
  // Leaves out the axes below `first`.
  PLANISH_DEVICE Offsets(const Extents& extents, const Strided* operands, u32 index, int first = 0) {
#pragma unroll
    for (int axis = 0; axis < kLoopAxes; ++axis) {
      if (axis < first) continue;
      if (axis > first && axis >= extents.rank) break;
      const Offset digit = extents.axes[axis].peel(index);
#pragma unroll
      for (int i = 0; i < kOperands; ++i) of[i] += digit * Offset(operands[i].strides[axis]);
    }
  }
  PLANISH_DEVICE Offsets(const LoopParams& loop, u32 index, int first = 0)
      : Offsets(loop.extents, loop.operands, index, first) {}
};

template <class T>
PLANISH_DEVICE u64 address_at(const Strided& operand, i64 offset) {
  return operand.address + offset * i64(sizeof(T));
}

template <class T>
PLANISH_DEVICE T& element_at(const Strided& operand, i64 offset) {
  return global<T>(operand.address)[offset];
}

}  // namespace planish::cuda
