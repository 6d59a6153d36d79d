// Convolution as a product of pixels by filters, with no im2col.
#pragma once

#include "cpu/geometry.h"
#include "cpu/machine.h"

namespace planish::cpu {

// `vectors` is the width of the register tile.
std::shared_ptr<const Kernel> make_direct_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                               int vectors, WeightStore& weights);

}  // namespace planish::cpu
