// What the tactics of Norm and Attention share on every target.
#pragma once

#include "backend/step.h"

namespace planish {

// The output and then the inputs, over all but their last `inner` axes: broadcast, simplified(), and without offsets.
inline Loop outer_loop(const Step& step, int inner) {
  const auto outer = [&](const Layout& layout) {
    return Layout{{layout.shape.begin(), layout.shape.end() - inner},
                  {layout.strides.begin(), layout.strides.end() - inner}};
  };
  Loop loop = {outer(step.outputs[0].layout)};
  for (const Operand& input : step.inputs) loop.push_back(outer(input.layout).broadcast_to(loop[0].shape));
  return simplified(loop);
}

// The last two axes of an operand. A stride is 0 where the extent is 1.
struct Matrix {
  int64_t rows, columns, row_stride, column_stride;

  explicit Matrix(const Operand& operand)
      : rows(operand.shape().end()[-2]),
        columns(operand.shape().back()),
        row_stride(rows == 1 ? 0 : operand.layout.strides.end()[-2]),
        column_stride(columns == 1 ? 0 : operand.layout.strides.back()) {}
};

}  // namespace planish
