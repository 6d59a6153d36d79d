// Reductions of blocks whose rows are contiguous.
#pragma once

#include "cpu/isa.h"

namespace planish::cpu {

using Fold = void (*)(const float* x, int64_t pitch, int64_t rows, int64_t columns, float* results);

// `y` may be `x`.
using Normalise = void (*)(const float* x, int64_t x_pitch, float* y, int64_t y_pitch, int64_t rows, int64_t columns,
                           bool logarithm);

// One row of a Norm.
struct NormRow {
  float* y;
  const float *x, *scale, *bias;
  const float* residual;  // Or null.
  int64_t length;
  float epsilon;
  bool centred;
};

struct Folds {
  Fold each_row;     // Gives `rows` results.
  Fold each_column;  // Gives `columns` results.
};

struct FoldKernels {
  Folds sum;
  Folds product;
  Folds maximum;  // A NaN wins, here and below.
  Folds minimum;
  Normalise softmax_of_rows;
  Normalise softmax_of_columns;  // For short ones: it adds up in float.
  void (*norm)(const NormRow& row);
  // Replaces a row, which has room for whole vectors, with softmax(scale * row + mask). The mask may be null.
  void (*attention_weights)(float* row, const float* mask, int64_t length, float scale, bool zeroes_nan);
};

const FoldKernels& fold_kernels(Isa isa);

}  // namespace planish::cpu
