// Strided tensors as grids of two-dimensional blocks.
#pragma once

#include "backend/step.h"
#include "cpu/kernels/copy.h"
#include "ir/layout.h"

namespace planish::cpu {

// Where the element numbered `index` in row-major order lies, from the first.
inline int64_t offset_of(const Layout& layout, int64_t index) {
  int64_t offset = 0;
  for (int axis = layout.rank() - 1; axis > 0; index /= layout.shape[axis--])
    offset += index % layout.shape[axis] * layout.strides[axis];
  return layout.rank() > 0 ? offset + index * layout.strides[0] : 0;
}

// Of a Pointwise step, simplified: the output, and then the inputs.
Loop loop_of(const Step& step);
// The same loop with extent 1 on one axis.
Loop without_axis(Loop loop, int axis);
// The same walk in the same order, with the fewest axes (at least one).
Loop coalesced_in_order(Loop loop);
// The axis of extent above 1 with the shortest stride that is not zero, or else the last.
int densest_axis(const Layout& layout);
// The size of the equal pieces, none above `most`, that `extent` is best cut into.
int64_t even_piece(int64_t extent, int64_t most);

// Cuts a loop into blocks, which run along two axes that suit its layouts.
class Blocks {
 public:
  struct Position {
    int64_t outer, row, column, rows, columns;
  };

  // `loop` is simplified(). No block has more than `most` elements.
  Blocks(const Loop& loop, int64_t most);

  int64_t count() const { return outer_[0].count() * row_blocks_ * column_blocks_; }
  int64_t elements() const { return block_rows_ * block_columns_; }  // Of the largest.
  Position position(int64_t index) const;
  // Of the tensor that loop[operand] describes, whose first element is at `first`.
  Block block(const Position& position, size_t operand, std::byte* first, int64_t element_bytes) const;

 private:
  Loop outer_;
  std::vector<Block> strides_;
  int64_t rows_ = 1, columns_ = 1;
  int64_t block_rows_ = 1, block_columns_ = 1;
  int64_t row_blocks_ = 1, column_blocks_ = 1;
};

}  // namespace planish::cpu
