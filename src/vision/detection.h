// What a detector finds, in the pixels of its picture.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace planish::vision {

// What a model finds besides boxes. A classifier's results each have the whole picture as their box.
enum class Task : uint8_t { kDetect, kSegment, kPose, kOriented, kClassify };

// Corners.
struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
  bool operator==(const Box&) const = default;
};

// A rectangle turned about its centre (x, y). It may reach outside the picture.
struct OrientedBox {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
  float angle = 0;  // In radians, from the x axis towards the y axis: clockwise on a screen.
  bool operator==(const OrientedBox&) const = default;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float score = 1;  // How likely it is to be visible; 1 if the model does not say.
  bool operator==(const Keypoint&) const = default;
};

// The pixels of an object, within a rectangle that lies inside the picture and may be empty.
struct Mask {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;  // Row by row: 1 on the object, else 0.
  bool operator==(const Mask&) const = default;
};

struct Detection {
  Box box;  // Clipped to the picture. For an oriented box, the upright one around it.
  int class_id = 0;
  float score = 0;
  std::optional<Mask> mask;             // Task::kSegment.
  std::vector<Keypoint> keypoints;      // Task::kPose.
  std::optional<OrientedBox> oriented;  // Task::kOriented.
  bool operator==(const Detection&) const = default;
};

}  // namespace planish::vision
