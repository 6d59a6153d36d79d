#include "engine/arena.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"

namespace planish {

// Largest first, each at the lowest offset that is free throughout its life.
Arena plan_arena(std::span<const Lifetime> buffers) {
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return buffers[a].bytes > buffers[b].bytes; });

  int steps = 0;
  for (const Lifetime& buffer : buffers) steps = std::max(steps, buffer.last + 1);
  // A placed buffer is in the way if it is alive at the first step, or born before the last.
  using Range = std::pair<int64_t, int64_t>;
  std::vector<std::vector<Range>> alive(steps);
  std::vector<std::vector<Range>> born(steps);

  Arena arena{std::vector<int64_t>(buffers.size())};
  for (const int index : order) {
    const Lifetime& buffer = buffers[index];
    if (buffer.first > buffer.last) continue;
    std::vector<Range> taken = alive[buffer.first];
    for (int step = buffer.first + 1; step <= buffer.last; ++step)
      taken.insert(taken.end(), born[step].begin(), born[step].end());
    std::sort(taken.begin(), taken.end());

    const int64_t bytes = round_up(buffer.bytes, kArenaAlignment);
    int64_t offset = 0;
    for (const Range& range : taken)
      if (range.first < offset + bytes) offset = std::max(offset, range.second);
    arena.offsets[index] = offset;
    arena.bytes = std::max(arena.bytes, offset + bytes);
    born[buffer.first].emplace_back(offset, offset + bytes);
    for (int step = buffer.first; step <= buffer.last; ++step) alive[step].emplace_back(offset, offset + bytes);
  }
  return arena;
}

}  // namespace planish
