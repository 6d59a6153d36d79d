#include "engine/arena.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"

namespace planish {
namespace {

using Range = std::pair<int64_t, int64_t>;
using Ranges = std::vector<Range>;

// Keeps them sorted, and joins those that touch.
void unite(Ranges& ranges, Range added) {
  const auto first = std::ranges::lower_bound(ranges, added.first, {}, &Range::second);
  auto last = first;
  for (; last != ranges.end() && last->first <= added.second; ++last)
    added = {std::min(added.first, last->first), std::max(added.second, last->second)};
  ranges.insert(ranges.erase(first, last), added);
}

// The bytes in use at each step, as a segment tree: an unrolled loop has thousands of buffers alive at once.
class Occupancy {
 public:
  explicit Occupancy(int steps) : steps_(steps), spans_(4 * static_cast<size_t>(steps)) {}

  // Sorted, and perhaps overlapping.
  Ranges during(const Lifetime& life) {
    Ranges taken;
    visit(life, 1, 0, steps_ - 1, [&](const Span& span, bool whole) {
      const Ranges& more = whole ? span.ever : span.throughout;
      taken.insert(taken.end(), more.begin(), more.end());
    });
    std::ranges::sort(taken);
    return taken;
  }

  void add(const Lifetime& life, Range bytes) {
    visit(life, 1, 0, steps_ - 1, [&](Span& span, bool whole) {
      unite(span.ever, bytes);
      if (whole) unite(span.throughout, bytes);
    });
  }

 private:
  // Of the buffers that `visit` brought here, and of those among them that went no deeper.
  struct Span {
    Ranges ever, throughout;
  };

  template <class Visitor>
  void visit(const Lifetime& life, size_t index, int first, int last, const Visitor& visitor) {
    if (life.last < first || last < life.first) return;
    const bool whole = life.first <= first && last <= life.last;
    visitor(spans_[index], whole);
    if (whole) return;
    const int middle = std::midpoint(first, last);
    visit(life, 2 * index, first, middle, visitor);
    visit(life, 2 * index + 1, middle + 1, last, visitor);
  }

  int steps_;
  std::vector<Span> spans_;
};

}  // namespace

// Largest first, each at the lowest offset that is free throughout its life.
Arena plan_arena(std::span<const Lifetime> buffers) {
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return buffers[a].bytes > buffers[b].bytes; });

  int steps = 0;
  for (const Lifetime& buffer : buffers) steps = std::max(steps, buffer.last + 1);
  Occupancy occupancy(steps);

  Arena arena{std::vector<int64_t>(buffers.size())};
  for (const int index : order) {
    const Lifetime& buffer = buffers[index];
    if (buffer.first > buffer.last) continue;
    const int64_t bytes = round_up(buffer.bytes, kArenaAlignment);
    int64_t offset = 0;
    for (const Range& range : occupancy.during(buffer))
      if (range.first < offset + bytes) offset = std::max(offset, range.second);
    arena.offsets[index] = offset;
    arena.bytes = std::max(arena.bytes, offset + bytes);
    occupancy.add(buffer, {offset, offset + bytes});
  }
  return arena;
}

}  // namespace planish
