#pragma once

#include "ir/op.h"

namespace planish {

// Greedy non-maximum suppression, for each image and class apart. Inputs: float32 boxes [B,N,4], each two opposite
// corners; float32 scores [B,C,N]; the float32 scalar thresholds of score and of IoU; and, optionally, int64 labels
// [B,N], where a box suppresses only those with its label. Results: the int64 indices [B,C,capacity] of the boxes
// kept, best first and then -1, and their int64 counts [B,C]. Of equal scores, the first comes first.
struct Nms {
  static constexpr std::string_view kName = "Nms";
  int64_t capacity = 0;
  bool inclusive = false;    // Whether a score or an IoU equal to its threshold counts as above it.
  float box_margin = 0;      // Added to the width and height of each box: 1 where corners are pixel indices.
  float overlap_margin = 0;  // Likewise, for an intersection.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
