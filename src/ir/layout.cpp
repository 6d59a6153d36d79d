#include "ir/layout.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"

namespace planish {
namespace {

// Drops axes of extent 1, and joins neighbours that every layout walks as one.
Loop coalesced(const Loop& loop) {
  Loop result(loop.size());
  for (size_t i = 0; i < loop.size(); ++i) result[i].offset = loop[i].offset;
  for (int axis = 0; axis < loop[0].rank(); ++axis) {
    const int64_t extent = loop[0].shape[axis];
    if (extent == 1) continue;
    bool joins = result[0].rank() > 0;
    for (size_t i = 0; joins && i < loop.size(); ++i)
      joins = result[i].strides.back() == loop[i].strides[axis] * extent;
    for (size_t i = 0; i < loop.size(); ++i) {
      if (!joins) {
        result[i].shape.push_back(1);
        result[i].strides.push_back(0);
      }
      result[i].shape.back() *= extent;
      result[i].strides.back() = loop[i].strides[axis];
    }
  }
  return result;
}

// Makes `axis` two axes, the second of extent `inner`.
void split_axis(Layout& layout, int axis, int64_t inner) {
  layout.shape[axis] /= inner;
  layout.shape.insert(layout.shape.begin() + axis + 1, inner);
  layout.strides.insert(layout.strides.begin() + axis, layout.strides[axis] * inner);
}

// Axes by the size of their strides, largest first.
std::vector<int> memory_order(const Layout& layout) {
  std::vector<int> order(layout.rank());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return std::abs(layout.strides[a]) > std::abs(layout.strides[b]); });
  return order;
}

template <int kBytes>
void copy_row(const std::byte* source, int64_t from, std::byte* target, int64_t to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * to * kBytes, source + i * from * kBytes, kBytes);
}

}  // namespace

Layout Layout::dense(const Shape& shape) { return {shape, dense_strides(shape)}; }

Layout Layout::channels_last(const Shape& shape, int64_t pitch) {
  Layout layout{shape, Strides(shape.size(), 1)};
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (axis == 1) continue;
    layout.strides[axis] = pitch;
    pitch *= shape[axis];
  }
  return layout;
}

int64_t Layout::end() const {
  if (count() == 0) return 0;
  int64_t last = offset;
  for (int axis = 0; axis < rank(); ++axis) last += std::max<int64_t>(0, (shape[axis] - 1) * strides[axis]);
  return last + 1;
}

bool Layout::is_dense() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return count() == 0;
    expected *= shape[axis];
  }
  return true;
}

std::optional<int64_t> Layout::pixel_pitch() const {
  if (rank() < 2 || (shape[1] != 1 && strides[1] != 1)) return std::nullopt;
  const Layout pixels = coalesced({sliced(1, 0, 1)})[0];
  // A lone pixel has any pitch: give one that suits every vector width.
  if (pixels.rank() == 0) return (shape[1] + 15) / 16 * 16;
  if (pixels.rank() > 1 || pixels.strides[0] < shape[1]) return std::nullopt;
  return pixels.strides[0];
}

Layout Layout::permuted(std::span<const int> order) const {
  Layout result{.offset = offset};
  for (const int axis : order) {
    result.shape.push_back(shape[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Layout Layout::sliced(int axis, int64_t start, int64_t count, int64_t step) const {
  Layout result = *this;
  result.shape[axis] = count;
  if (count > 0) result.offset += start * strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::broadcast_to(const Shape& target) const {
  PLANISH_ASSERT(target.size() >= shape.size());
  Layout result{target, Strides(target.size(), 0), offset};
  const size_t lead = target.size() - shape.size();
  for (int axis = 0; axis < rank(); ++axis) {
    PLANISH_ASSERT(shape[axis] == 1 || shape[axis] == target[lead + axis]);
    if (shape[axis] != 1) result.strides[lead + axis] = strides[axis];
  }
  return result;
}

std::string to_string(const Layout& layout) {
  return fmt::format("{}*{}+{}", to_string(layout.shape), to_string(layout.strides), layout.offset);
}

// A row-major number is written in digits, one for each axis of `base`. A step along an axis of the view adds a fixed
// amount to each digit; the result is strided exactly when no digit ever carries.
std::optional<Layout> compose(const Layout& view, const Layout& base) {
  Layout result{view.shape, Strides(view.shape.size(), 0), base.offset};
  if (view.count() == 0) return result;
  const Layout digits = coalesced({base})[0];
  const Strides weights = dense_strides(digits.shape);
  for (int d = 0; d < digits.rank(); ++d) {
    const auto digit_of = [&](int64_t number) { return number / weights[d] % digits.shape[d]; };
    const int64_t first = digit_of(view.offset);
    int64_t lowest = first;
    int64_t highest = first;
    result.offset += first * digits.strides[d];
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.shape[axis] == 1) continue;
      const int64_t step = digit_of(view.offset + view.strides[axis]) - first;
      (step < 0 ? lowest : highest) += step * (view.shape[axis] - 1);
      result.strides[axis] += step * digits.strides[d];
    }
    if (lowest < 0 || highest >= digits.shape[d]) return std::nullopt;
  }
  return result;
}

bool compose_in_loop(Loop& loop, size_t index, const Layout& base) {
  std::optional<Layout> composed = compose(loop[index], base);
  if (composed) {
    loop[index] = *std::move(composed);
    return true;
  }
  // Split each axis that runs across the boundary between two digits.
  Loop refined = loop;
  for (const int64_t weight : dense_strides(coalesced({base})[0].shape)) {
    for (int axis = 0; axis < refined[index].rank(); ++axis) {
      const int64_t stride = std::abs(refined[index].strides[axis]);
      const int64_t extent = refined[index].shape[axis];
      if (stride == 0 || weight % stride != 0) continue;
      const int64_t inner = weight / stride;
      if (inner == 1 || inner >= extent || extent % inner != 0) continue;
      for (Layout& layout : refined) split_axis(layout, axis, inner);
    }
  }
  composed = compose(refined[index], base);
  if (!composed) return false;
  refined[index] = *std::move(composed);
  loop = std::move(refined);
  return true;
}

Loop simplified(Loop loop) {
  const std::vector<int> order = memory_order(loop[0]);
  for (Layout& layout : loop) layout = layout.permuted(order);
  loop = coalesced(loop);
  for (Layout& layout : loop)
    if (layout.rank() == 0) layout = {{1}, {1}, layout.offset};
  return loop;
}

std::optional<Layout> inverse(const Layout& view, const Shape& source) {
  if (view.offset != 0 || view.count() != element_count(source)) return std::nullopt;
  const std::vector<int> order = memory_order(view);
  if (!view.permuted(order).is_dense()) return std::nullopt;
  return compose(Layout::dense(source), Layout::dense(view.shape).permuted(order));
}

void copy_strided(const std::byte* source, const Layout& from, std::byte* target, const Layout& to,
                  int64_t element_bytes) {
  if (to.count() == 0) return;
  const Loop loop = simplified({to, from});
  const int inner = loop[0].rank() - 1;
  const auto copy = element_bytes == 1   ? copy_row<1>
                    : element_bytes == 2 ? copy_row<2>
                    : element_bytes == 4 ? copy_row<4>
                                         : copy_row<8>;
  Shape index(inner, 0);
  const auto start = [&](const Layout& layout) {
    return element_bytes * std::inner_product(index.begin(), index.end(), layout.strides.begin(), layout.offset);
  };
  // A transposition goes in strips, so that the lines that one row reads are still cached for the next.
  const int64_t width = loop[0].shape[inner];
  const int64_t strip = std::abs(loop[1].strides[inner]) > 1 ? 64 : width;
  for (int64_t first = 0; first < width; first += strip) {
    const auto at = [&](const Layout& layout) { return start(layout) + element_bytes * first * layout.strides[inner]; };
    do {
      copy(source + at(loop[1]), loop[1].strides[inner], target + at(loop[0]), loop[0].strides[inner],
           std::min(strip, width - first));
    } while (next_index(index, loop[0].shape));
  }
}

}  // namespace planish
