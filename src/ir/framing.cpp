#include "ir/framing.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"

namespace planish {
namespace {

Sides scaled_size(const Framing& framing, Sides picture) {
  const Sides limit = framing.limit;
  if (framing.fit == Fit::kStretch) return limit;
  if (framing.fit == Fit::kNone)
    return {std::clamp(picture.width, framing.least.width, limit.width),
            std::clamp(picture.height, framing.least.height, limit.height)};
  const double across = static_cast<double>(limit.width) / picture.width;
  const double down = static_cast<double>(limit.height) / picture.height;
  const double scale = framing.fit == Fit::kCrop ? std::max(across, down) : std::min(across, down);
  // Halves go to even, as in Python's round(), and YOLOX truncates. A sliver keeps one pixel.
  const auto scaled = [&](int extent) {
    constexpr double kLongest = 1 << 24;
    const double exact = std::clamp(extent * scale, 1.0, kLongest);
    return static_cast<int>(framing.fit == Fit::kCorner ? exact : std::rint(exact));
  };
  return {scaled(picture.width), scaled(picture.height)};
}

}  // namespace

float Fitting::Axis::clipped(float position) const {
  return std::fmin(std::fmax(to_picture(position), 0.0F), static_cast<float>(picture));
}

Sides Framing::frame_for(Sides picture) const {
  const Sides scaled = scaled_size(*this, picture);
  if (fit == Fit::kNone) return scaled;
  const auto padded = [&](int extent, int low, int high) {
    return static_cast<int>(std::min<int64_t>(round_up(std::max(extent, low), stride), high));
  };
  return {padded(scaled.width, least.width, limit.width), padded(scaled.height, least.height, limit.height)};
}

Fitting Framing::place(Sides picture, Sides frame) const {
  const Sides scaled = fit == Fit::kNone ? frame : scaled_size(*this, picture);
  const auto axis = [&](int extent, int size, int room) {
    return Fitting::Axis{extent, extent, size, fit == Fit::kCorner ? 0 : (room - size) / 2};
  };
  return {axis(picture.width, scaled.width, frame.width), axis(picture.height, scaled.height, frame.height)};
}

// One division of whole numbers rounds as OpenCV's doubles do, and a GPU does it the same way.
Tap Tap::at(int index, int from, int to) {
  constexpr float kOne = 2048;
  const float centre = static_cast<float>((2 * int64_t{index} + 1) * from - to) / (2 * static_cast<float>(to));
  const float first = std::floor(centre);
  const auto inside = [&](float position) { return std::clamp(static_cast<int>(position), 0, from - 1); };
  return {inside(first), inside(first + 1), static_cast<int>(std::lrint((1 - (centre - first)) * kOne)),
          static_cast<int>(std::lrint((centre - first) * kOne))};
}

}  // namespace planish
