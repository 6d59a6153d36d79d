#include "ir/ops/letterbox.h"

#include <fmt/format.h>

#include <algorithm>

namespace planish {
namespace {

using Rgb = std::array<int, 3>;

// The part of [first, end) that the picture covers.
std::pair<int, int> covered(const Fitting::Axis& axis, int first, int end) {
  return {std::clamp(axis.offset, first, end), std::clamp<int64_t>(int64_t{axis.offset} + axis.scaled, first, end)};
}

// `pixel(x, y)` has the result's order of channels.
template <class Pixel>
void resample(const Letterbox& op, const Fitting& fitting, int first, int end, float* planes, const Pixel& pixel) {
  constexpr int kChunk = 256;  // Columns whose taps are kept.
  const int64_t area = int64_t{op.frame.width} * op.frame.height;
  const bool same_size = fitting.x.stored == fitting.x.scaled && fitting.y.stored == fitting.y.scaled;
  const auto [left, right] = covered(fitting.x, 0, op.frame.width);
  const auto [top, bottom] = covered(fitting.y, first, end);
  std::array<Tap, kChunk> columns;
  for (int start = left; start < right; start += kChunk) {
    const int count = std::min(kChunk, right - start);
    for (int i = 0; i < count; ++i)
      columns[i] = Tap::at(start + i - fitting.x.offset, fitting.x.stored, fitting.x.scaled);
    for (int y = top; y < bottom; ++y) {
      const Tap row = Tap::at(y - fitting.y.offset, fitting.y.stored, fitting.y.scaled);
      float* target = planes + int64_t{y} * op.frame.width + start;
      for (int i = 0; i < count; ++i) {
        const Tap& column = columns[i];
        Rgb value = pixel(column.first, row.first);
        if (!same_size) {
          const Rgb beside = pixel(column.second, row.first);
          const Rgb below = pixel(column.first, row.second);
          const Rgb opposite = pixel(column.second, row.second);
          for (int c = 0; c < 3; ++c)
            value[c] = row.down(column.across(value[c], beside[c]), column.across(below[c], opposite[c]));
        }
        for (int c = 0; c < 3; ++c) target[c * area + i] = (static_cast<float>(value[c]) - op.mean[c]) * op.scale[c];
      }
    }
  }
}

}  // namespace

std::string Letterbox::attributes() const {
  return fmt::format("format {} to {}x{}{} mean {} scale {} pad {}", static_cast<int>(format), frame.width,
                     frame.height, bgr ? " bgr" : "", fmt::join(mean, ","), fmt::join(scale, ","), pad);
}

std::vector<TensorType> Letterbox::infer(Types inputs) const {
  if (inputs[0].dtype != DType::kUint8 || inputs[0].rank() < 2 ||
      inputs[1] != TensorType{DType::kInt32, {inputs[0].shape[0], Fitting::kFields}})
    fail("pictures {} and their fittings {} must be uint8[batch,...] and int32[batch,8]", to_string(inputs[0]),
         to_string(inputs[1]));
  return {{DType::kFloat32, {inputs[0].shape[0], 3, frame.height, frame.width}}};
}

void Letterbox::reference(Tensors inputs, Tensors outputs) const {
  const int64_t pictures = inputs[0].shape()[0];
  const int64_t room = inputs[0].count() / pictures;
  for (int64_t i = 0; i < pictures; ++i)
    fill(inputs[0].as<const uint8_t>().subspan(i * room, room), reinterpret_cast<const Fitting*>(inputs[1].data())[i],
         0, frame.height, outputs[0].as<float>().data() + i * (outputs[0].count() / pictures));
}

// BT.601's are OpenCV's.
std::array<int, 5> Letterbox::yuv_weights() const {
  if (format == PixelFormat::kNv12Bt709) return {1220945, 1879825, -223607, -558796, 2215014};
  return {1220542, 1673527, -409993, -852492, 2116026};
}

void Letterbox::fill(std::span<const uint8_t> item, const Fitting& fitting, int first, int end, float* planes) const {
  for (int64_t c = 0; c < 3; ++c)
    std::fill_n(planes + (c * frame.height + first) * frame.width, (end - first) * frame.width,
                (pad - mean[c]) * scale[c]);
  const int64_t width = fitting.x.stored;
  const int64_t height = fitting.y.stored;
  if (width < 1 || height < 1 || (is_nv12() && (width | height) % 2 != 0) ||
      width * height > std::ssize(item) * (is_nv12() ? 2 : 1) / 3)
    return;
  const uint8_t* bytes = item.data();
  if (!is_nv12()) {
    const int red = bgr == (format == PixelFormat::kBgr) ? 0 : 2;
    return resample(*this, fitting, first, end, planes, [=](int64_t x, int64_t y) {
      const uint8_t* pixel = bytes + (y * width + x) * 3;
      return Rgb{pixel[red], pixel[1], pixel[2 - red]};
    });
  }
  resample(*this, fitting, first, end, planes, [&, weights = yuv_weights()](int64_t x, int64_t y) {
    const uint8_t* chroma = bytes + (height + y / 2) * width + x / 2 * 2;
    const int luma = std::max(bytes[y * width + x] - 16, 0) * weights[0] + (1 << 19);
    const auto channel = [&](int of_u, int of_v) {
      return std::clamp((luma + of_u * (chroma[0] - 128) + of_v * (chroma[1] - 128)) >> 20, 0, 255);
    };
    const Rgb rgb = {channel(0, weights[1]), channel(weights[2], weights[3]), channel(weights[4], 0)};
    return bgr ? Rgb{rgb[2], rgb[1], rgb[0]} : rgb;
  });
}

}  // namespace planish
