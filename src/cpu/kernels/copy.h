// Strided copies of two-dimensional blocks.
#pragma once

#include <cstddef>

#include "cpu/isa.h"

namespace planish::cpu {

// Strides are in elements, and may be zero or negative.
struct Block {
  std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

inline Block block_of(const float* data, int64_t row_stride, int64_t column_stride = 1) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(data)), row_stride, column_stride};
}

using Copy = void (*)(const Block& from, const Block& to, int64_t rows, int64_t columns);

// Copies the bits of elements of 1, 2, 4 or 8 bytes.
Copy copy_kernel(Isa isa, int64_t element_bytes);
// From float16 to float32, and back.
Copy widen_halves_kernel(Isa isa);
Copy narrow_to_halves_kernel(Isa isa);
// From floats that hold the values of int8 or of uint8.
Copy narrow_to_bytes_kernel(Isa isa);

}  // namespace planish::cpu
