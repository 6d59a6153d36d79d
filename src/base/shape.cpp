#include "base/shape.h"

#include <algorithm>

#include "base/error.h"

namespace planish {

int64_t element_count(const Shape& shape) {
  int64_t count = 1;  // Of the axes that are not empty: strides must not overflow either.
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", to_string(shape));
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMaxElements)
      fail("a tensor of shape {} cannot be held in memory: the limit is 2^40 elements", to_string(shape));
  }
  return empty ? 0 : count;
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) {
      extent = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != extent) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t extent : shape) text += (text.size() > 1 ? "," : "") + std::to_string(extent);
  return text + "]";
}

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

}  // namespace planish
