// What a detector finds.
#pragma once

namespace planish::vision {

// Corners, in pixels.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
  bool operator==(const Box&) const = default;
};

struct Detection {
  Box box;
  int class_id = 0;
  float score = 0;
  bool operator==(const Detection&) const = default;
};

}  // namespace planish::vision
