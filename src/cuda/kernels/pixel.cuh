// A pixel of a convolution's result, by number and by coordinates.
#pragma once

#include "conv.h"
#include "element.cuh"

namespace planish::cuda {

struct Pixel {
  u32 index;
  bool valid;
};

struct Position {
  int x, y, z, n;

  PLANISH_DEVICE Position(const EpilogueParams& p, u32 pixel)
      : x(p.out_x.peel(pixel)), y(p.out_y.peel(pixel)), z(p.out_z.peel(pixel)), n(pixel) {}
};

}  // namespace planish::cuda
