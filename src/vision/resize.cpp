#include "vision/resize.h"

#include "ir/framing.h"

namespace planish::vision {
namespace {

std::vector<Tap> taps_for(int from, int to) {
  std::vector<Tap> taps(to);
  for (int i = 0; i < to; ++i) taps[i] = Tap::at(i, from, to);
  return taps;
}

// The results keep 7 fractional bits, so that they fit in 16.
void resize_row(const uint8_t* row, const std::vector<Tap>& taps, int16_t* result) {
  for (const Tap tap : taps) {
    const uint8_t* first = row + tap.first * Image::kChannels;
    const uint8_t* second = row + tap.second * Image::kChannels;
    for (int c = 0; c < Image::kChannels; ++c) *result++ = static_cast<int16_t>(tap.across(first[c], second[c]));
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
    for (int64_t i = 0; i < length; ++i) row[i] = tap.down(upper[i], lower[i]);
  }
  return result;
}

}  // namespace planish::vision
