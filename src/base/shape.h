// Shapes, and the type of a tensor.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace planish {

using Shape = std::vector<int64_t>;
using Strides = std::vector<int64_t>;  // In elements.

// No tensor has more elements, so sizes in bytes and their sums cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Fails on a negative extent, or past kMaxElements.
int64_t element_count(const Shape& shape);
Strides dense_strides(const Shape& shape);
// NumPy's rule. Fails with both shapes where they do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);
// Steps `index` through `shape` in row-major order. False once it has wrapped round to zeros.
bool next_index(std::span<int64_t> index, std::span<const int64_t> shape);
std::string to_string(const Shape& shape);  // "[1,3,640,640]"

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

std::string to_string(const TensorType& type);  // "float32[1,3,640,640]"

}  // namespace planish
