// Where a picture goes in a network's input, its frame, and how it is resampled on the way.
#pragma once

#include <cstdint>

namespace planish {

inline constexpr int kMaxFrameSide = 1 << 14;

struct Sides {
  int width = 0;
  int height = 0;
  bool operator==(const Sides&) const = default;
};

// A row of the int32 table [pictures,8] that Letterbox and Suppress read. All zeros stand for no picture.
struct Fitting {
  struct Axis {
    int32_t picture = 0;  // The extent in which results are given,
    int32_t stored = 0;   // that of the pixels in memory,
    int32_t scaled = 0;   // and that in the frame,
    int32_t offset = 0;   // where it starts here; before the frame, if it is cropped.

    float gain() const { return static_cast<float>(picture) / static_cast<float>(scaled > 0 ? scaled : 1); }
    float to_picture(float position) const { return (position - static_cast<float>(offset)) * gain(); }
    float clipped(float position) const;  // to_picture(), within the picture.
  };
  static constexpr int64_t kFields = 8;

  Axis x;
  Axis y;
};

enum class Fit : uint8_t {
  kLetterbox,  // Scaled to just fit, and centred.
  kCorner,     // Likewise, at the top left.
  kStretch,
  kCrop,  // Scaled to just cover, and centred.
  kNone,  // The frame takes the picture's size, as far as it can.
};

struct Framing {
  Fit fit = Fit::kLetterbox;
  Sides limit;     // Pictures are scaled to this.
  Sides least;     // They are padded to at least this, which is the limit for an extent that cannot vary,
  int stride = 1;  // and on to a multiple of this.

  Sides frame_for(Sides picture) const;
  Fitting place(Sides picture, Sides frame) const;  // `frame` is at least frame_for(picture).
};

// The two pixels that make one scaled pixel, along one axis, in OpenCV's INTER_LINEAR on 8-bit data: half-pixel
// centres, no antialiasing, and weights with 11 fractional bits. Detectors are trained on that, and their scores move
// with any other.
struct Tap {
  int first = 0;
  int second = 0;
  int first_weight = 0;
  int second_weight = 0;

  static Tap at(int index, int from, int to);
  // The two passes, with OpenCV's rounding. Between them a value has 7 fractional bits.
  int across(int left, int right) const { return (left * first_weight + right * second_weight) >> 4; }
  int down(int upper, int lower) const {
    return ((upper * first_weight >> 16) + (lower * second_weight >> 16) + 2) >> 2;
  }
};

}  // namespace planish
