// Without VNNI, x86 multiplies bytes by an instruction that adds two neighbouring products in 16 bits, and saturates.
// That is exact for small bytes: pairs whose sum is at most 256. The few others lose their top bits, whose products are
// added afterwards.
#pragma once

#include <span>
#include <vector>

#include "cpu/kernels/gemm.h"

namespace planish::cpu {

struct Excess {
  int32_t position, k;  // Of a word in the patch.
  float word;           // Its top bits, which are small bytes too.
};

// A product's A, as a patch of evenly spaced positions. Each row of the product reads one at each tap.
struct PatchReaders {
  int64_t words, pitch;       // Of a position.
  std::vector<int32_t> taps;  // From a row's first position.
  std::vector<int32_t> rows;  // For each position, the row that starts there, or INT32_MAX.
};

struct SmallByteKernels {
  // Leaves only small bytes in the patch. Returns how many words it listed.
  size_t (*take_excess)(float* patch, const PatchReaders& readers, Excess* list);
  // To what is in the product's sink. Its columns are whole vectors.
  void (*add_excess)(const Product& product, const PatchReaders& readers, std::span<const Excess> list);
};

const SmallByteKernels& small_byte_kernels(Isa isa);  // From Isa::kAvx2 on.

}  // namespace planish::cpu
