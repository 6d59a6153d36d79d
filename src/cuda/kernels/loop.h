// Parameters of the kernels that walk tensors of any strides.
#pragma once

#include "base.h"

namespace planish::cuda {

constexpr int kLoopAxes = 8;
constexpr int kLoopOperands = 10;
constexpr int kLoopThreads = 256;

// Axes come innermost first.
struct Extents {
  u32 count;
  int rank;
  Divisor axes[kLoopAxes];
};

struct Strided {
  u64 address;
  i64 strides[kLoopAxes];  // In elements.
};

// Operand 0 is the output.
struct LoopParams {
  Extents extents;
  Strided operands[kLoopOperands];
};

struct PointwiseParams {
  int rows;  // The extent of axis 1.
  LoopParams loop;
};

// A loop over tiles of the two innermost axes: the extents of those count tiles, and their strides elements.
constexpr int kTransposeSide = 32;
struct TransposeParams {
  u32 columns, rows;
  LoopParams loop;
};

// A loop over the output and the input, and inside it another over the terms of each result.
struct ReductionParams {
  Extents terms;
  Strided term_strides[2];
  LoopParams loop;
};

// For each axis that a table indexes. A Gather has one, with operands output, data and indices; a Resize has
// operands output and input, and then the indices and the weights of each axis.
constexpr int kLookupAxes = (kLoopOperands - 2) / 2;
struct LookupAxis {
  i64 extent, stride;               // Of the input.
  i64 index_stride, weight_stride;  // From one tap to the next.
  int taps;
};
struct LookupParams {
  LookupAxis axes[kLookupAxes];
  LoopParams loop;
};

}  // namespace planish::cuda
