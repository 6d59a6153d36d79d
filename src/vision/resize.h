// Scaling a picture.
#pragma once

#include "vision/image.h"

namespace planish::vision {

// OpenCV's INTER_LINEAR on 8-bit data: half-pixel centres, no antialiasing, and its fixed-point rounding. Detectors are
// trained on that, and their scores move with any other.
Image resize_bilinear(const Image& image, Size size);

}  // namespace planish::vision
