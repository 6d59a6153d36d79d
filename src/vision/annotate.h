// Drawing detections on their picture.
#pragma once

#include <span>

#include "vision/detection.h"
#include "vision/font.h"
#include "vision/names.h"

namespace planish::vision {

// Each object gets a frame in its class's colour, its mask or keypoints, and a tag with its name and score; all grow
// with the picture. A classifier's tags are listed in a corner. Where the font lacks some of a name, the tag has the
// class number too. With `tracks`, an id for each detection, the tag has the id and the colour follows it.
void annotate(Image& image, std::span<const Detection> detections, const Names& names, Task task = Task::kDetect,
              std::span<const int64_t> tracks = {}, const Font& font = {});

}  // namespace planish::vision
