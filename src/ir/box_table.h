// How a float32 table [B,boxes,fields] holds a detector's boxes: four coordinates, their scores, then anything else.
#pragma once

#include <fmt/core.h>

#include "base/tensor.h"
#include "ir/layout.h"

namespace planish {

struct BoxTable {
  enum class Scoring : uint8_t {
    kClasses,     // A score for each class.
    kObjectness,  // A factor of them all, then those.
    kListed,      // A score and a class.
  };
  Scoring scoring = Scoring::kClasses;
  int64_t classes = 0;      // Unless they are listed.
  bool centred = true;      // Centre and size; else corners.
  bool transposed = false;  // [B,fields,boxes].

  // The fields of one box.
  struct Row {
    const float* first;
    int64_t step;
    float operator[](int64_t field) const { return first[field * step]; }
  };

  int64_t boxes(const Shape& shape) const { return shape[transposed ? 2 : 1]; }
  int64_t fields(const Shape& shape) const { return shape[transposed ? 1 : 2]; }
  int64_t first_extra() const {
    return scoring == Scoring::kListed ? 6 : classes + (scoring == Scoring::kClasses ? 4 : 5);
  }

  Row row(const float* table, const Strides& strides, int64_t picture, int64_t box) const {
    return {table + picture * strides[0] + box * strides[transposed ? 2 : 1], strides[transposed ? 1 : 2]};
  }
  float score(Row row, int64_t class_id) const {
    return scoring == Scoring::kClasses ? row[4 + class_id] : row[4] * row[5 + class_id];
  }

  std::string text() const {
    return fmt::format("scoring {} of {}{}{}", static_cast<int>(scoring), classes, centred ? " centred" : "",
                       transposed ? " transposed" : "");
  }
  void require(const TensorType& type, int64_t extras) const {
    if (type.dtype != DType::kFloat32 || type.rank() != 3 || fields(type.shape) < first_extra() + extras ||
        (scoring != Scoring::kListed && classes < 1))
      fail("{} is not a table of boxes with {} fields each", to_string(type), first_extra() + extras);
  }
};

}  // namespace planish
