// Drawing detections on their picture.
#pragma once

#include <span>

#include "vision/detection.h"
#include "vision/image.h"
#include "vision/names.h"

namespace planish::vision {

// A frame in each class's colour, under a tag with the name and the score; both grow with the picture. The font has
// only ASCII, so any other character is drawn as "?", and the tag then has the class number too.
void annotate(Image& image, std::span<const Detection> detections, const Names& names);

}  // namespace planish::vision
