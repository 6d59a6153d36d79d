#include "engine/arena.h"

#include <gtest/gtest.h>

#include <random>

namespace planish {
namespace {

TEST(Arena, EachBufferLiesAsLowAsTheLargerOnesAllow) {
  std::mt19937 bits;
  const auto below = [&](int limit) { return static_cast<int>(bits() % limit); };
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> buffers;
    for (int size = 30; size > 0; size -= below(3)) {
      const int first = below(37);
      buffers.push_back({size * kArenaAlignment, first, first + below(below(2) == 0 ? 3 : 30)});
    }
    const Arena arena = plan_arena(buffers);
    for (size_t i = 0; i < buffers.size(); ++i) {
      const auto is_taken = [&](int64_t offset) {
        for (size_t k = 0; k < i; ++k)
          if (buffers[k].first <= buffers[i].last && buffers[i].first <= buffers[k].last &&
              arena.offsets[k] < offset + buffers[i].bytes && offset < arena.offsets[k] + buffers[k].bytes)
            return true;
        return false;
      };
      int64_t lowest = 0;
      while (is_taken(lowest)) lowest += kArenaAlignment;
      ASSERT_EQ(arena.offsets[i], lowest);
      ASSERT_LE(lowest + buffers[i].bytes, arena.bytes);
    }
  }
}

}  // namespace
}  // namespace planish
