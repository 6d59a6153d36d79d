// 3x3 convolution with 4 times fewer products at stride 1, and 1.8 times fewer at stride 2.
#pragma once

#include "cpu/geometry.h"
#include "cpu/machine.h"

namespace planish::cpu {

// Beyond this many tiles in a block, the filters are reused enough and the scratch only grows.
inline constexpr int64_t kWinogradTiles = 56;

bool suits_winograd(const Step& step, const Geometry& geometry);
// Transformed filters are four times as large, so only small ones are kept. Others are transformed for each block.
bool keeps_transformed_filters(const Step& step);

// `vectors` is the width of the register tile. With `integers`, which needs Isa::kAvx512Bf16, the products are of
// int16, and the filters are always kept.
std::shared_ptr<const Kernel> make_winograd_conv(const Machine& machine, const Step& step, const Geometry& geometry,
                                                 int vectors, bool integers, WeightStore& weights);

}  // namespace planish::cpu
