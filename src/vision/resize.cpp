#include "vision/resize.h"

#include <algorithm>
#include <cmath>

namespace planish::vision {
namespace {

constexpr float kOne = 2048;  // Weights have 11 fractional bits.

// The two source pixels that make one output pixel, along one axis.
struct Tap {
  int first;
  int second;
  int first_weight;
  int second_weight;
};

std::vector<Tap> taps_for(int from, int to) {
  const double step = 1 / (static_cast<double>(to) / from);
  std::vector<Tap> taps;
  taps.reserve(to);
  for (int i = 0; i < to; ++i) {
    const auto centre = static_cast<float>((i + 0.5) * step - 0.5);
    const int first = static_cast<int>(std::floor(centre));
    const float fraction = centre - static_cast<float>(first);
    taps.push_back({std::clamp(first, 0, from - 1), std::clamp(first + 1, 0, from - 1),
                    static_cast<int>(std::lrint((1 - fraction) * kOne)),
                    static_cast<int>(std::lrint(fraction * kOne))});
  }
  return taps;
}

// The results keep 7 fractional bits, so that they fit in 16.
void resize_row(const uint8_t* row, const std::vector<Tap>& taps, int16_t* result) {
  for (const Tap tap : taps) {
    const uint8_t* first = row + tap.first * Image::kChannels;
    const uint8_t* second = row + tap.second * Image::kChannels;
    for (int c = 0; c < Image::kChannels; ++c)
      *result++ = static_cast<int16_t>((first[c] * tap.first_weight + second[c] * tap.second_weight) >> 4);
  }
}

}  // namespace

Image resize_bilinear(const Image& image, Size size) {
  if (size == image.size()) return image;
  Image result(size.width, size.height);
  const std::vector<Tap> columns = taps_for(image.width(), size.width);
  const std::vector<Tap> rows = taps_for(image.height(), size.height);
  const int64_t length = size.width * Image::kChannels;
  std::vector<int16_t> upper(length);
  std::vector<int16_t> lower(length);
  for (int y = 0; y < size.height; ++y) {
    const Tap tap = rows[y];
    resize_row(image.pixel(0, tap.first), columns, upper.data());
    resize_row(image.pixel(0, tap.second), columns, lower.data());
    uint8_t* __restrict row = result.pixel(0, y);
    for (int64_t i = 0; i < length; ++i)
      row[i] = ((upper[i] * tap.first_weight >> 16) + (lower[i] * tap.second_weight >> 16) + 2) >> 2;
  }
  return result;
}

}  // namespace planish::vision
