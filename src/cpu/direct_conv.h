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

// A dot product for each pixel and filter, where the filters would not fill half a vector.
bool suits_dots(const Machine& machine, const Step& step);
std::shared_ptr<const Kernel> make_dot_conv(const Machine& machine, const Step& step, const Geometry& geometry);

}  // namespace planish::cpu
