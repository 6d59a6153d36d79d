// Gather and Resize: a thread for each element of the output, which finds its sources in tables.
#pragma once

#include "loop.cuh"

namespace planish::cuda {

template <class Config>
struct Gather {
  using Params = LookupParams;
  using Output = typename Config::Output;
  static constexpr int kThreads = kLoopThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const u32 element = blockIdx.x * kThreads + threadIdx.x;
    const Offsets<3> where(p.loop, element);
    begin_turn(turn);
    if (element >= p.loop.extents.count) return;
    const LookupAxis& axis = p.axes[0];
    i64 index = element_at<typename Config::Index>(p.loop.operands[2], where.of[2]);
    index = min(max(index < 0 ? index + axis.extent : index, i64{0}), axis.extent - 1);
    const auto value = widen(element_at<typename Config::Input>(p.loop.operands[1], where.of[1] + index * axis.stride));
    element_at<Output>(p.loop.operands[0], where.of[0]) = convert<Output>(value);
  }
};

template <class Config>
struct Resize {
  using Params = LookupParams;
  using Output = typename Config::Output;
  using Sum = If<kSame<Computed<Output>, float>, float, double>;
  using Where = Offsets<2 + 2 * Config::kAxes>;
  static constexpr int kThreads = kLoopThreads, kCtasPerSm = 1;

  // The input at `offset`, interpolated along the first kAxes tables.
  template <int kAxes>
  PLANISH_DEVICE static Sum interpolate(const Params& p, const Where& where, i64 offset) {
    if constexpr (kAxes == 0) {
      return widen(element_at<typename Config::Input>(p.loop.operands[1], offset));
    } else {
      constexpr int kIndices = 2 * kAxes, kWeights = kIndices + 1;
      const LookupAxis& axis = p.axes[kAxes - 1];
      Sum sum = 0;
#pragma unroll 2
      for (int tap = 0; tap < axis.taps; ++tap) {
        const i64 index = element_at<int>(p.loop.operands[kIndices], where.of[kIndices] + tap * axis.index_stride);
        const Sum weight = element_at<float>(p.loop.operands[kWeights], where.of[kWeights] + tap * axis.weight_stride);
        sum += weight * interpolate<kAxes - 1>(p, where, offset + min(index, axis.extent - 1) * axis.stride);
      }
      return sum;
    }
  }

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const u32 element = blockIdx.x * kThreads + threadIdx.x;
    const Where where(p.loop, element);
    begin_turn(turn);
    if (element >= p.loop.extents.count) return;
    const Sum sum = interpolate<Config::kAxes>(p, where, where.of[1]);
    element_at<Output>(p.loop.operands[0], where.of[0]) = convert<Output>(kReal<Computed<Output>> ? sum : rint(sum));
  }
};

}  // namespace planish::cuda
