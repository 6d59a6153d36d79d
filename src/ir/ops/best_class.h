#pragma once

#include "ir/box_table.h"
#include "ir/op.h"

namespace planish {

// For a table of boxes, the float32 score [B,boxes] and the int32 number [B,boxes] of each one's best class; the first,
// of equal ones. Both are 0 for a box whose score or objectness is not over `least`, or that is not finite.
struct BestClass {
  static constexpr std::string_view kName = "BestClass";
  static constexpr float kMostClasses = 1 << 24;  // A listed class is below this.
  BoxTable table;
  float least = 0;  // Never negative.

  std::string attributes() const { return fmt::format("{} over {}", table.text(), least); }
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;

  // Boxes [first, end), counting through all pictures.
  void find(const float* values, const Layout& layout, int64_t first, int64_t end, float* scores,
            int32_t* classes) const;
};

}  // namespace planish
