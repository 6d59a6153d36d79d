// The shapes of objects as polygons and run lengths.
#pragma once

#include "vision/detection.h"
#include "vision/image.h"

namespace planish::vision {

inline constexpr float kVisibleScore = 0.5F;  // A keypoint that scores less is hidden.

struct Point {
  float x = 0;
  float y = 0;
};
using Polygon = std::vector<Point>;  // Clockwise on a screen.

Polygon corners_of(const Box& box);
Polygon corners_of(const OrientedBox& box);
// Along the edges of the pixels, around the mask's largest piece. Empty if the mask is.
Polygon outline_of(const Mask& mask);

// The "counts" of COCO's compressed run-length encoding, over a whole picture.
std::string coco_run_lengths(const Mask& mask, Size picture);

}  // namespace planish::vision
