// Convolution as a product of pixels by filters, with no im2col.
#pragma once

#include "cpu/geometry.h"
#include "cpu/machine.h"

namespace planish::cpu {

// `vectors` is the width of the register tile.
// Pairs are of bfloat16, and tiles are pairs on AMX. Both need constant weights, and one group or an even
// number of channels in each. Tiles also need one group, adjacent channels, and two vectors.
enum class Arithmetic : uint8_t { kFloats, kPairs, kTiles };

std::shared_ptr<const Kernel> make_direct_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                               int vectors, Arithmetic arithmetic, WeightStore& weights);

}  // namespace planish::cpu
