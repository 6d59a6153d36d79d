#pragma once

#include "ir/op.h"

namespace planish {

// A map of fixed size for each region. Inputs: x [N,C,H,W]; regions [R,4] as x1, y1, x2, y2; and the int64 image [R]
// of each. The result is [R,C,height,width].
struct RoiPool {
  static constexpr std::string_view kName = "RoiPool";
  // kMean and kMax combine bilinear samples, as RoiAlign does. kWholePixels is the maximum of MaxRoiPool.
  enum class Kind { kMean, kMax, kWholePixels };
  Kind kind = Kind::kMean;
  int64_t height = 1;
  int64_t width = 1;
  float scale = 1;      // From the coordinates of the regions to those of x.
  int64_t samples = 0;  // Along each side of a cell. 0: one for each pixel that it spans.
  bool half_pixel = false;

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

}  // namespace planish
