// A padded copy of the input that a box of output pixels reads.
#pragma once

#include "cpu/geometry.h"
#include "cpu/kernels/copy.h"

namespace planish::cpu {

// How inputs become the 32-bit words that a product reads, each of which counts as a float.
struct Packing {
  int64_t channels;  // In a word.
  Copy convert;      // The target's strides count words.
  uint32_t padding = 0;
};

// Within a patch every window has the same offsets, with no borders to test, and whatever the input's strides were.
// Copying costs little beside a convolution, and brings the input into the cache in order.
class Patch {
 public:
  // Boxes are one plane deep, `height` rows high and `width` pixels wide.
  Patch(Isa isa, const Geometry& geometry, int64_t height, int64_t width, const Packing& packing);

  int64_t floats() const { return floats_; }
  int64_t position_step() const { return x_.pitch; }  // If the channels are adjacent, it divides every offset.
  int64_t channel_step() const { return channel_step_; }
  // An element lies at the sum of its pixel's, its tap's and its channel's offsets.
  int64_t pixel_offset(int64_t y, int64_t x) const;
  int64_t tap_offset(int64_t tap) const;

  // For the box that starts at output pixel (z, y, x) of an image.
  void fill(const std::byte* image, int64_t z, int64_t y, int64_t x, float* patch) const;

 private:
  // Along an axis the patch holds the span of the windows or, if that is mostly gaps, a piece for each tap.
  struct Cut {
    int64_t pieces = 1;
    int64_t length = 1;       // Of a piece.
    int64_t source_step = 1;  // Within a piece.
    int64_t pixel_step = 0;   // These two count positions in the patch.
    int64_t tap_step = 0;
    int64_t pitch = 0;  // Floats between positions.

    Cut(const WindowAxis& axis, int64_t box);
    int64_t extent() const { return pieces * length; }
    int64_t source(const WindowAxis& axis, int64_t first, int64_t position) const {
      return axis.source(first, position / length) + position % length * source_step;
    }
  };

  void fill_row(const std::byte* row, int64_t x, float* target) const;

  Geometry geometry_;
  Cut z_, y_, x_;
  int64_t channel_step_ = 1;
  int64_t floats_ = 0;
  int64_t channels_;  // In words.
  Copy copy_;
  Packing packing_;
};

}  // namespace planish::cpu
