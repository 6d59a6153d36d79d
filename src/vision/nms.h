// Non-maximum suppression.
#pragma once

#include <cstddef>
#include <vector>

#include "vision/detection.h"

namespace planish::vision {

float intersection_over_union(const Box& a, const Box& b);  // 0 if either is empty.

// Greedy: a box goes if its IoU with a better one of its class that stayed is over `iou`. Returns at most `limit`, best
// first; equal scores keep their order.
std::vector<Detection> suppress_overlaps(std::vector<Detection> candidates, float iou, size_t limit);

}  // namespace planish::vision
