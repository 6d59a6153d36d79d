// The square tiles of outputs that a Winograd convolution works on, numbered by image, row and column.
#pragma once

#include <algorithm>
#include <utility>

#include "base/math.h"
#include "cpu/epilogue.h"
#include "cpu/geometry.h"

namespace planish::cpu {

// An odd number of cache lines, so that the points fall in different sets of the cache.
inline int64_t staggered(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

class WinogradTiles {
 public:
  // Tiles side by side, as the outputs that they cover.
  struct Strip {
    int64_t image;
    Range y, x;
    int64_t pixel;  // The first, counting through the whole output.
  };

  WinogradTiles(const Geometry& geometry, int64_t side)
      : geometry_(geometry),
        side_(side),
        across_(ceil_div(geometry.x.output, side)),
        down_(ceil_div(geometry.y.output, side)) {}

  int64_t count() const { return geometry_.images * down_ * across_; }
  Range block(int64_t index, int64_t size) const { return {index * size, std::min(count(), (index + 1) * size)}; }

  template <class Visit>
  void for_each_strip(const Range& tiles, const Visit& visit) const {
    const Geometry& g = geometry_;
    for (int64_t t = tiles.begin, count = 0; t < tiles.end; t += count) {
      count = std::min(tiles.end - t, across_ - t % across_);
      const int64_t image = t / across_ / down_;
      const int64_t top = t / across_ % down_ * side_;
      const int64_t left = t % across_ * side_;
      visit(Strip{image,
                  {top, std::min(top + side_, g.y.output)},
                  {left, std::min(left + count * side_, g.x.output)},
                  (image * g.y.output + top) * g.x.output + left});
    }
  }

  // Calls visit(region) for each row of a strip.
  template <class Visit>
  void for_each_row(const Strip& strip, int64_t column, int64_t columns, const Visit& visit) const {
    for (int64_t y = 0; y < strip.y.size(); ++y)
      visit(Epilogue::Region{strip.pixel + y * geometry_.x.output, strip.x.size(), column, columns});
  }

  // Adds one of so many shares of what the `size` tiles from `first` on read.
  template <class T>
  void look_ahead_to_input(const T* input, int64_t first, int64_t size, size_t share, size_t shares,
                           Lookahead& lookahead) const {
    const auto start = [&](size_t done) { return std::min<int64_t>(count(), first + size * done / shares); };
    for_each_strip({start(share), start(share + 1)}, [&](const Strip& strip) {
      look_ahead(geometry_, input + strip.image * geometry_.image_step, strip.y, strip.x, lookahead);
    });
  }

  // Calls visit(tile's place in the range), once `pixels`, each moved by `shift`, are the square that the tile reads.
  template <class T, class Visit>
  void for_each_input(const Range& tiles, const T* input, const T* padding, int64_t side, const T** pixels,
                      int64_t& shift, const Visit& visit) const {
    const Geometry& g = geometry_;
    int64_t place = 0;
    for_each_strip(tiles, [&](const Strip& strip) {
      const int64_t top = g.y.source(strip.y.begin, 0);
      bool after_inner = false;
      for (int64_t column = strip.x.begin; column < strip.x.end; column += side_) {
        const int64_t left = g.x.source(column, 0);
        const bool inner = top >= 0 && top + side <= g.y.input && left >= 0 && left + side <= g.x.input;
        if (std::exchange(after_inner, inner) && inner) {
          shift += side_ * g.x.stride * g.x.step;
        } else {
          shift = 0;
          list_pixels(input + strip.image * g.image_step, padding, {top, top + side}, {left, left + side}, pixels);
        }
        visit(place++);
      }
    });
  }

 private:
  template <class T>
  void list_pixels(const T* image, const T* padding, const Range& rows, const Range& columns, const T** pixels) const {
    const Geometry& g = geometry_;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t width = y >= 0 && y < g.y.input ? g.x.input : 0;
      for (int64_t x = columns.begin; x < columns.end; ++x)
        *pixels++ = x >= 0 && x < width ? image + y * g.y.step + x * g.x.step : padding;
    }
  }

  Geometry geometry_;
  int64_t side_, across_, down_;
};

}  // namespace planish::cpu
