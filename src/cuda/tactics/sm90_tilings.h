// Which tilings of the Hopper convolution are correct for a layer, and which are worth timing.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cuda/gpu.h"
#include "cuda/kernels/conv_sm90.h"

namespace planish::cuda {

struct Sm90Layer {
  Geometry geometry;
  int filters = 0;
  int element_bytes = 0;
  int operand_bytes = 0;
  bool writes_rows = false;
  int sms = 0;

  // Whether each output pixel reads just the input pixel of the same number.
  bool is_matrix() const;
  // Of an image: patches in halo mode, otherwise pixels.
  int columns(const Sm90Tiling& tiling) const;
  int rows(const Sm90Tiling& tiling) const;
  int tiles(const Sm90Tiling& tiling) const;
  int filter_tiles(const Sm90Tiling& tiling) const { return divide_up(filters, tiling.tile_n); }
  // The CTAs that share the tiles of one tile of filters.
  int ctas(const Sm90Tiling& tiling) const;
};

// For example "sm90_halo_n64_k64_b1_g1_t3_z1_i6_w0_c1_p": the tactic's fields in order, then persistent or unrolled.
std::string name_of(const Sm90Tiling& tiling);
// The tiling that a name starts with, if it is correct for the layer.
std::optional<Sm90Tiling> tiling_named(std::string_view name, const Sm90Layer& layer);
// Best guess first.
std::vector<Sm90Tiling> promising_tilings(const Sm90Layer& layer);

// How far the first tap of an im2col map's last output lies past the input's last pixel.
inline int upper_corner(const WindowAxis& axis) { return (axis.out - 1) * axis.stride - axis.pad - (axis.in - 1); }

}  // namespace planish::cuda
