// From the exact sums of 8-bit integers to a layer's results, in one pass.
#pragma once

#include <optional>

#include "cpu/kernels/copy.h"
#include "cpu/kernels/elementwise.h"
#include "ir/quantizer.h"

namespace planish::cpu {

struct IntegerSums {
  float* data;  // int32, in rows of whole vectors.
  int64_t pitch;
  const float* scales;  // For each column. Null if the sums are floats already, and have no bias.
  const float* bias;
};

// Rows of adjacent floats or, with a quantizer, bytes.
struct Rows {
  std::byte* data = nullptr;  // Null for none.
  int64_t pitch = 0;
  std::optional<Quantizer> quantizer;
};

// result = activation(sums * scales + bias + before) + after
struct Requantization {
  IntegerSums sums;
  Rows before, after, result;
  Activation activation;
  int64_t rows, columns;
};

using Requantize = void (*)(const Requantization& task);

// result = clamp(first + second, low, high)
struct ByteSum {
  Rows first, second, result;
  float low, high;
  int64_t rows, columns;
};

using AddBytes = void (*)(const ByteSum& task);

Requantize requantize_kernel(Isa isa);
AddBytes add_bytes_kernel(Isa isa);

}  // namespace planish::cpu
