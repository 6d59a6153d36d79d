#pragma once

#include <array>

#include "ir/framing.h"
#include "ir/op.h"

namespace planish {

// NV12 is a plane of luma, then one of interleaved U and V at half the size each way, in the limited range.
enum class PixelFormat : uint8_t { kRgb, kBgr, kNv12, kNv12Bt709 };

// Scales, pads and normalises 8-bit pictures. Inputs: uint8 [B,...], where each item starts with a picture's rows, and
// their int32 Fittings [B,8]. The result is float32 [B,3,height,width]. An item that cannot hold its picture, or NV12
// with an odd side, gives only padding.
struct Letterbox {
  static constexpr std::string_view kName = "Letterbox";
  PixelFormat format = PixelFormat::kRgb;
  Sides frame;
  bool bgr = false;  // The order of the result's channels, which `mean` and `scale` follow.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> scale = {1, 1, 1};
  float pad = 0;  // Before normalising.

  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;

  bool is_nv12() const { return format == PixelFormat::kNv12 || format == PixelFormat::kNv12Bt709; }
  // Y to each of R, G and B, then V to R, U to G, V to G and U to B, with 20 fractional bits.
  std::array<int, 5> yuv_weights() const;
  // Rows [first, end) of one picture's three planes.
  void fill(std::span<const uint8_t> item, const Fitting& fitting, int first, int end, float* planes) const;
};

}  // namespace planish
