#include "ir/ops/nms.h"

#include <algorithm>

namespace planish {
namespace {

// In float32 throughout: an IoU at its threshold must fall as it does in a kernel.
float iou(const Nms& op, const float* a, const float* b) {
  float area_a = 1;
  float area_b = 1;
  float overlap = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [low_a, high_a] = std::minmax(a[axis], a[axis + 2]);
    const auto [low_b, high_b] = std::minmax(b[axis], b[axis + 2]);
    const float shared = std::min(high_a, high_b) - std::max(low_a, low_b);
    if (shared < 0) return 0;
    overlap *= shared + op.overlap_margin;
    area_a *= high_a - low_a + op.box_margin;
    area_b *= high_b - low_b + op.box_margin;
  }
  return overlap > 0 ? overlap / (area_a + area_b - overlap) : 0;
}

}  // namespace

std::string Nms::attributes() const {
  return fmt::format("capacity {}{} margins {} {}", capacity, inclusive ? " inclusive" : "", box_margin,
                     overlap_margin);
}

std::vector<TensorType> Nms::infer(Types inputs) const {
  const Shape& scores = inputs[1].shape;
  if (scores.size() != 3 || inputs[0].shape != Shape{scores[0], scores[2], 4})
    fail("boxes {} and scores {} do not match: they must be [batch,boxes,4] and [batch,classes,boxes]",
         to_string(inputs[0].shape), to_string(scores));
  return {{DType::kInt64, {scores[0], scores[1], capacity}}, {DType::kInt64, {scores[0], scores[1]}}};
}

void Nms::reference(Tensors inputs, Tensors outputs) const {
  const int64_t classes = inputs[1].shape()[1];
  const int64_t count = inputs[1].shape()[2];
  const float least_score = inputs[2].as<float>()[0];
  const float most_iou = inputs[3].as<float>()[0];
  const auto above = [&](float value, float threshold) { return inclusive ? value >= threshold : value > threshold; };
  const std::span<int64_t> counts = outputs[1].as<int64_t>();
  for (int64_t group = 0; group < counts.size(); ++group) {
    const float* scores = inputs[1].as<float>().data() + group * count;
    const float* boxes = inputs[0].as<float>().data() + group / classes * count * 4;
    const int64_t* labels = inputs.size() > 4 ? inputs[4].as<int64_t>().data() + group / classes * count : nullptr;
    std::vector<std::pair<float, int64_t>> candidates;
    for (int64_t i = 0; i < count; ++i)
      if (above(scores[i], least_score)) candidates.emplace_back(-scores[i], i);
    std::sort(candidates.begin(), candidates.end());

    int64_t* kept = outputs[0].as<int64_t>().data() + group * capacity;
    int64_t size = 0;
    for (size_t next = 0; next < candidates.size() && size < capacity; ++next) {
      const int64_t box = candidates[next].second;
      const auto suppresses = [&](int64_t other) {
        return (!labels || labels[other] == labels[box]) &&
               above(iou(*this, boxes + 4 * other, boxes + 4 * box), most_iou);
      };
      if (std::none_of(kept, kept + size, suppresses)) kept[size++] = box;
    }
    std::fill(kept + size, kept + capacity, -1);
    counts[group] = size;
  }
}

}  // namespace planish
