// Exact 3x3 convolution of 8-bit integers, with 2.25 times fewer products at stride 1 and 1.44 times fewer at stride 2.
// The products are of int16, so it is for CPUs that cannot multiply bytes any faster.
#pragma once

#include "cpu/geometry.h"
#include "cpu/machine.h"

namespace planish::cpu {

bool suits_byte_winograd(const Step& step, const Geometry& geometry);
// Whether there are tiles enough to repay reading filters that are nearly twice as large.
bool byte_winograd_may_pay(const Geometry& geometry);

// `vectors` is the width of the register tile.
std::shared_ptr<const Kernel> make_byte_winograd_conv(const Machine& machine, const Step& step,
                                                      const Geometry& geometry, int vectors, WeightStore& weights);

}  // namespace planish::cpu
