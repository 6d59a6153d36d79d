// Scaling a picture.
#pragma once

#include "vision/image.h"

namespace planish::vision {

// As OpenCV's INTER_LINEAR does it: see Tap in ir/framing.h.
Image resize_bilinear(const Image& image, Size size);

}  // namespace planish::vision
