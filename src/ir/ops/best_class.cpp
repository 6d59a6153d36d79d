#include "ir/ops/best_class.h"

#include <cmath>

namespace planish {

std::vector<TensorType> BestClass::infer(Types inputs) const {
  table.require(inputs[0], 0);
  const Shape shape = {inputs[0].shape[0], table.boxes(inputs[0].shape)};
  return {{DType::kFloat32, shape}, {DType::kInt32, shape}};
}

void BestClass::reference(Tensors inputs, Tensors outputs) const {
  find(inputs[0].as<float>().data(), Layout::dense(inputs[0].shape()), 0, outputs[0].count(),
       outputs[0].as<float>().data(), outputs[1].as<int32_t>().data());
}

void BestClass::find(const float* values, const Layout& layout, int64_t first, int64_t end, float* scores,
                     int32_t* classes) const {
  const int64_t boxes = table.boxes(layout.shape);
  for (int64_t i = first; i < end; ++i) {
    const BoxTable::Row row = table.row(values, layout.strides, i / boxes, i % boxes);
    float best = least;
    int32_t class_id = 0;
    if (table.scoring == BoxTable::Scoring::kListed) {
      if (row[5] >= 0 && row[5] < kMostClasses) {
        best = row[4];
        class_id = static_cast<int32_t>(row[5]);
      }
    } else if (table.scoring == BoxTable::Scoring::kClasses || row[4] > least) {
      for (int32_t c = 0; c < table.classes; ++c) {
        if (const float score = table.score(row, c); score > best) {
          best = score;
          class_id = c;
        }
      }
    }
    const bool passes = best > least && std::isfinite(row[0] + row[1] + row[2] + row[3] + best);
    scores[i] = passes ? best : 0;
    classes[i] = passes ? class_id : 0;
  }
}

}  // namespace planish
