#include "vision/letterbox.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "vision/resize.h"

namespace planish::vision {
namespace {

// Halves go to even, as in Python's round(). A sliver keeps one pixel.
int scaled_extent(int extent, double scale) { return std::max(1, static_cast<int>(std::lrint(extent * scale))); }

int margin(int frame, int scaled) { return (frame - scaled) / 2; }

}  // namespace

Letterbox::Letterbox(Size image, Size limit)
    : image_(image),
      scale_(
          std::min(static_cast<double>(limit.width) / image.width, static_cast<double>(limit.height) / image.height)),
      scaled_{scaled_extent(image.width, scale_), scaled_extent(image.height, scale_)} {}

void Letterbox::fill(const Image& image, Size frame, std::span<float> planes) const {
  const int64_t area = int64_t{frame.width} * frame.height;
  PLANISH_ASSERT(scaled_.width <= frame.width && scaled_.height <= frame.height);
  PLANISH_ASSERT(planes.size() == area * Image::kChannels);
  const Image resized = resize_bilinear(image, scaled_);
  const int64_t left = margin(frame.width, scaled_.width);
  const int64_t top = margin(frame.height, scaled_.height);
  std::ranges::fill(planes, kPadding);
  for (int y = 0; y < scaled_.height; ++y)
    for (int channel = 0; channel < Image::kChannels; ++channel) {
      const uint8_t* source = resized.pixel(0, y) + channel;
      float* __restrict target = &planes[channel * area + (top + y) * frame.width + left];
      for (int x = 0; x < scaled_.width; ++x) target[x] = static_cast<float>(source[x * Image::kChannels]) / 255;
    }
}

Box Letterbox::to_image(const Box& box, Size frame) const {
  const auto undo = [this](double position, int padding, int extent) {
    return static_cast<float>(std::clamp<double>((position - padding) / scale_, 0, extent));
  };
  const int left = margin(frame.width, scaled_.width);
  const int top = margin(frame.height, scaled_.height);
  return {undo(box.x1, left, image_.width), undo(box.y1, top, image_.height), undo(box.x2, left, image_.width),
          undo(box.y2, top, image_.height)};
}

}  // namespace planish::vision
