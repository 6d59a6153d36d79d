#include "vision/nms.h"

#include <algorithm>
#include <functional>

namespace planish::vision {
namespace {

constexpr size_t kMaxCandidates = 30000;  // As in YOLOv5. It bounds the time at a very low confidence threshold.

float area(const Box& box) { return std::max(0.0F, box.x2 - box.x1) * std::max(0.0F, box.y2 - box.y1); }

}  // namespace

float intersection_over_union(const Box& a, const Box& b) {
  const float shared = area({std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)});
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

std::vector<Detection> suppress_overlaps(std::vector<Detection> candidates, float iou, size_t limit) {
  std::ranges::stable_sort(candidates, std::greater(), &Detection::score);
  candidates.resize(std::min(candidates.size(), kMaxCandidates));
  std::vector<Detection> kept;
  for (const Detection& candidate : candidates) {
    if (kept.size() == limit) break;
    const auto suppresses = [&](const Detection& better) {
      return better.class_id == candidate.class_id && intersection_over_union(better.box, candidate.box) > iou;
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace planish::vision
