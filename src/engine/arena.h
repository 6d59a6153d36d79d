// Packs buffers whose lifetimes do not overlap into the same memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace planish {

struct Lifetime {
  int64_t bytes = 0;
  int first = 0;  // Steps, both included. A buffer with first > last is never used.
  int last = -1;
};

struct Arena {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Offsets and the size are multiples of this: a cache line of every target.
inline constexpr int64_t kArenaAlignment = 128;

Arena plan_arena(std::span<const Lifetime> buffers);

}  // namespace planish
