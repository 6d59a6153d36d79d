// A ring of stages in shared memory, which TMA fills and warps empty.
#pragma once

#include "ptx_sm90.cuh"

namespace planish::cuda {

// Barriers of a producer/consumer ring. `position` counts stages since the kernel began.
template <int kStages>
struct Ring {
  static constexpr u32 kBytes = 16 * kStages;
  u32 address;

  PLANISH_DEVICE static u32 stage(u32 position) { return position % kStages; }
  PLANISH_DEVICE static u32 parity(u32 position) { return position / kStages & 1; }
  PLANISH_DEVICE u32 full(u32 position) const { return address + 8 * stage(position); }
  PLANISH_DEVICE u32 empty(u32 position) const { return full(position) + 8 * kStages; }

  PLANISH_DEVICE void init(u32 consumer_warps) const {
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      barrier_init(full(i), 1);
      barrier_init(empty(i), consumer_warps);
    }
  }
  // Producer: waits for a free stage and returns the barrier its loads must signal.
  PLANISH_DEVICE u32 acquire(u32 position, u32 bytes) const {
    if (position >= kStages) barrier_wait(empty(position), parity(position) ^ 1);
    barrier_expect(full(position), bytes);
    return full(position);
  }
  // Consumer warps.
  PLANISH_DEVICE void wait(u32 position) const { barrier_wait(full(position), parity(position)); }
  PLANISH_DEVICE void release(u32 position) const {
    if (threadIdx.x % 32 == 0) barrier_arrive(empty(position));
  }
};

}  // namespace planish::cuda
