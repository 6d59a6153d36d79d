// Fitting a picture into a network's input without distorting it, as YOLOv5 does, and mapping boxes back.
#pragma once

#include <span>

#include "vision/detection.h"
#include "vision/image.h"

namespace planish::vision {

// The grey of the padding, as the network sees it.
inline constexpr float kPadding = 114.0F / 255;

class Letterbox {
 public:
  // Scales `image`, up or down, to just fit in `limit`.
  Letterbox(Size image, Size limit);

  Size scaled() const { return scaled_; }

  // Writes the scaled image, centred and padded, as red, green and blue planes of 0 to 1. `frame` is at least scaled().
  void fill(const Image& image, Size frame, std::span<float> planes) const;
  // From the frame's pixels to the image's, clipped to it.
  Box to_image(const Box& box, Size frame) const;

 private:
  Size image_;
  double scale_;
  Size scaled_;
};

}  // namespace planish::vision
