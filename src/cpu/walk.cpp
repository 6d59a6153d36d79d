#include "cpu/walk.h"

#include <algorithm>

#include "base/math.h"

namespace planish::cpu {
namespace {

constexpr int64_t kLineFloats = 16;
constexpr int64_t kSmallBlock = 64;  // Costs more to find than to compute.

// The axis along which some input is dense while the output is not; -1 if there is none.
int transposing_axis(const Loop& loop) {
  const int inner = loop[0].rank() - 1;
  for (const Layout& layout : loop)
    if (const int axis = densest_axis(layout); axis != inner && std::abs(layout.strides[inner]) >= kLineFloats)
      return axis;
  return -1;
}

}  // namespace

Loop loop_of(const Step& step) {
  Loop loop = {step.outputs[0].layout};
  for (const Operand& input : step.inputs) loop.push_back(input.layout);
  return simplified(loop);
}

Loop without_axis(Loop loop, int axis) {
  for (Layout& layout : loop) layout.shape[axis] = 1;
  return loop;
}

Loop coalesced_in_order(Loop loop) {
  loop.insert(loop.begin(), Layout::dense(loop[0].shape));
  loop = simplified(loop);
  loop.erase(loop.begin());
  return loop;
}

int densest_axis(const Layout& layout) {
  const auto distance = [&](int axis) {
    return layout.shape[axis] > 1 && layout.strides[axis] != 0 ? std::abs(layout.strides[axis]) : INT64_MAX;
  };
  int best = layout.rank() - 1;
  for (int axis = best - 1; axis >= 0; --axis)
    if (distance(axis) < distance(best)) best = axis;
  return best;
}

int64_t even_piece(int64_t extent, int64_t most) {
  return ceil_div(extent, ceil_div(extent, std::max<int64_t>(most, 1)));
}

Blocks::Blocks(const Loop& loop, int64_t most) {
  const Shape& shape = loop[0].shape;
  const int inner = loop[0].rank() - 1;
  columns_ = shape[inner];

  int row_axis = transposing_axis(loop);
  int64_t widest = most;
  if (row_axis >= 0) {
    widest /= std::min(shape[row_axis], 2 * kLineFloats);  // Both sides then use whole cache lines.
  } else if (inner > 0) {
    row_axis = inner - 1;
  }
  if (inner > 0 && shape[row_axis] * columns_ < kSmallBlock)
    row_axis = static_cast<int>(std::max_element(shape.begin(), shape.end() - 1) - shape.begin());

  outer_ = without_axis(loop, inner);
  if (row_axis >= 0) {
    rows_ = shape[row_axis];
    outer_ = without_axis(outer_, row_axis);
  }
  outer_ = coalesced_in_order(outer_);
  for (const Layout& layout : loop)
    strides_.push_back({nullptr, row_axis >= 0 ? layout.strides[row_axis] : 0, layout.strides[inner]});

  block_columns_ = columns_ <= widest ? columns_ : widest / kLineFloats * kLineFloats;
  block_rows_ = std::min(rows_, most / block_columns_);
  row_blocks_ = ceil_div(rows_, block_rows_);
  column_blocks_ = ceil_div(columns_, block_columns_);
}

Blocks::Position Blocks::position(int64_t index) const {
  const int64_t column = index % column_blocks_ * block_columns_;
  index /= column_blocks_;
  const int64_t row = index % row_blocks_ * block_rows_;
  return {index / row_blocks_, row, column, std::min(block_rows_, rows_ - row),
          std::min(block_columns_, columns_ - column)};
}

Block Blocks::block(const Position& position, size_t operand, std::byte* first, int64_t element_bytes) const {
  Block block = strides_[operand];
  block.data = first + element_bytes * (offset_of(outer_[operand], position.outer) + position.row * block.row_stride +
                                        position.column * block.column_stride);
  return block;
}

}  // namespace planish::cpu
