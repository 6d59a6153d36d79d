#include "cpu/patch.h"

#include <bit>

#include "base/math.h"

namespace planish::cpu {

Patch::Cut::Cut(const WindowAxis& axis, int64_t box) {
  const int64_t span = (box - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
  const bool by_tap = span > axis.kernel * box;
  pieces = by_tap ? axis.kernel : 1;
  length = by_tap ? box : span;
  source_step = by_tap ? axis.stride : 1;
  pixel_step = by_tap ? 1 : axis.stride;
  tap_step = by_tap ? box : axis.dilation;
}

Patch::Patch(Isa isa, const Geometry& geometry, int64_t height, int64_t width, const Packing& packing)
    : geometry_(geometry),
      z_(geometry.z, 1),
      y_(geometry.y, height),
      x_(geometry.x, width),
      channels_(ceil_div(geometry.channels, packing.channels)),
      copy_(copy_kernel(isa, sizeof(float))),
      packing_(packing) {
  const int64_t channels = channels_;
  if (geometry.channel_step == 1) {
    // Pixels a large power of two apart would all fall in the same few sets of the cache.
    x_.pitch = channels % 128 == 0 ? channels + 16 : channels;
    y_.pitch = x_.pitch * x_.extent();
  } else {  // Planar input stays planar, so that its rows are plain copies.
    x_.pitch = 1;
    channel_step_ = x_.extent();
    y_.pitch = channel_step_ * channels;
  }
  z_.pitch = y_.pitch * y_.extent();
  floats_ = z_.pitch * z_.extent();
}

int64_t Patch::pixel_offset(int64_t y, int64_t x) const {
  return y * y_.pixel_step * y_.pitch + x * x_.pixel_step * x_.pitch;
}

int64_t Patch::tap_offset(int64_t tap) const {
  const int64_t row = tap / geometry_.x.kernel;
  return row / geometry_.y.kernel * z_.tap_step * z_.pitch + row % geometry_.y.kernel * y_.tap_step * y_.pitch +
         tap % geometry_.x.kernel * x_.tap_step * x_.pitch;
}

void Patch::fill(const std::byte* image, int64_t z, int64_t y, int64_t x, float* patch) const {
  const Geometry& g = geometry_;
  for (int64_t i = 0; i < z_.extent(); ++i) {
    const int64_t plane = z_.source(g.z, z, i);
    for (int64_t j = 0; j < y_.extent(); ++j) {
      const int64_t row = y_.source(g.y, y, j);
      const bool padding = plane < 0 || plane >= g.z.input || row < 0 || row >= g.y.input;
      fill_row(padding ? nullptr : image + (plane * g.z.step + row * g.y.step) * g.element_bytes, x,
               patch + i * z_.pitch + j * y_.pitch);
    }
  }
}

void Patch::fill_row(const std::byte* row, int64_t x, float* target) const {
  const auto padding = std::bit_cast<float>(packing_.padding);
  const Geometry& g = geometry_;
  for (int64_t piece = 0; piece < x_.pieces; ++piece, target += x_.length * x_.pitch) {
    const auto place = [&](int64_t position) {
      return block_of(target + position * x_.pitch, x_.pitch, channel_step_);
    };
    const auto clear = [&](int64_t begin, int64_t end) {
      if (begin < end) copy_(block_of(&padding, 0, 0), place(begin), end - begin, channels_);
    };
    const int64_t first = g.x.source(x, piece);
    const Range real = row != nullptr ? inside(first, x_.source_step, x_.length, g.x.input) : Range{};
    clear(0, real.begin);
    if (real.size() > 0) {
      std::byte* source =
          const_cast<std::byte*>(row) + (first + real.begin * x_.source_step) * g.x.step * g.element_bytes;
      packing_.convert({source, x_.source_step * g.x.step, g.channel_step}, place(real.begin), real.size(), g.channels);
    }
    clear(real.end, x_.length);
  }
}

}  // namespace planish::cpu
