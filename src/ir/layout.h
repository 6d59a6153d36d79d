// Strided layouts, and how one composes with another.
#pragma once

#include <optional>

#include "base/shape.h"

namespace planish {

// Element `index` lies at offset + sum(index[axis] * strides[axis]). Strides may be zero or negative. The stride of an
// axis of extent 1 means nothing.
struct Layout {
  Shape shape;
  Strides strides;
  int64_t offset = 0;

  static Layout dense(const Shape& shape);
  // [N,C,...] with the channels of a pixel adjacent, and pixels `pitch` apart in N, then spatial, order.
  static Layout channels_last(const Shape& shape, int64_t pitch);

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return element_count(shape); }
  int64_t end() const;    // One past the highest position; 0 if there are no elements.
  bool is_dense() const;  // Row-major and without gaps, at any offset.
  // The pitch, if this is channels_last() at some offset.
  std::optional<int64_t> pixel_pitch() const;

  Layout permuted(std::span<const int> order) const;  // Axis i of the result is axis order[i].
  Layout sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  Layout broadcast_to(const Shape& target) const;
  bool operator==(const Layout&) const = default;
};

std::string to_string(const Layout& layout);

// `view` picks from the row-major numbering of `base`'s elements. Returns where its picks lie, if strides can say it.
std::optional<Layout> compose(const Layout& view, const Layout& base);

// Layouts of one shape, walked together.
using Loop = std::vector<Layout>;

// loop[index] = compose(loop[index], base), after splitting axes of the whole loop where that makes it possible.
bool compose_in_loop(Loop& loop, size_t index, const Layout& base);
// The same walk with the fewest axes (at least one), ordered by loop[0]'s strides, largest first.
Loop simplified(Loop loop);

// If `view` picks each element of a tensor of shape `source` exactly once: the view that undoes it.
std::optional<Layout> inverse(const Layout& view, const Shape& source);

// Copies elements of `element_bytes` each between two layouts of one shape.
void copy_strided(const std::byte* source, const Layout& from, std::byte* target, const Layout& to,
                  int64_t element_bytes);

}  // namespace planish
