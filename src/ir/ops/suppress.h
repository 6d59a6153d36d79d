#pragma once

#include "ir/box_table.h"
#include "ir/framing.h"
#include "ir/op.h"

namespace planish {

// From a detector's table of boxes to its objects: thresholds, non-maximum suppression, and the way back to the
// picture's pixels.
//
// Inputs: the table; the two results of BestClass; int32 Fittings [B,8]; and optionally float32 [T,2], the confidence
// and IoU of classes 0 to T-1. Results: float32 [B,capacity,6+extras], of x1, y1, x2, y2, score, class and the extras,
// best first and then zeros; their int32 counts [B]; and the int32 numbers [B,capacity] of their boxes, then zeros.
// Of equal scores, the first box and class come first.
struct Suppress {
  static constexpr std::string_view kName = "Suppress";
  static constexpr int64_t kFields = 6;
  BoxTable table;
  float confidence = 0;  // A candidate scores more. Never negative.
  float iou = 1;         // It goes if it overlaps a better one of its class more. At 1, none does.
  int64_t capacity = 1;
  int64_t candidates = 1;    // Only the best so many are looked at.
  bool every_class = false;  // Each class of a box is a candidate, up to the score of its best. Not for listed classes.
  bool agnostic = false;     // Boxes of any class suppress each other.
  // As ultralytics has it: the first extra is an angle about the box's centre, the overlap is ProbIoU, a box that goes
  // still suppresses others, and corners are not clipped.
  bool oriented = false;
  int64_t extras = 0;
  int64_t point_size = 0;  // If not 0, each so many extras start with an x and a y.
  Sides unit = {1, 1};     // The frame's pixels for a coordinate of 1.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;

  struct Operands {
    const Layout& layout;  // Of the table.
    const float* values;
    const float* scores;
    const int32_t* classes;
    const Fitting* fittings;
    std::span<const float> thresholds;
    float* rows;
    int32_t* counts;
    int32_t* boxes;
  };
  int64_t most_keys(const Shape& shape) const;  // The room that select() needs.
  void select(const Operands& operands, int64_t picture, uint64_t* keys) const;
};

}  // namespace planish
