#include "vision/objects.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/suppress.h"

namespace planish::vision {
namespace {

// Where the pixels of a picture fall among the cells of the prototypes, along one axis.
struct Samples {
  int first_pixel = 0;
  int first_cell = 0;
  int cells = 0;
  std::vector<int> before;      // For each pixel, counted from first_cell.
  std::vector<float> fraction;  // Of the next cell.

  Samples(float low, float high, const Fitting::Axis& axis, int frame, int64_t prototype)
      : first_pixel(static_cast<int>(std::ceil(low))) {
    const float scale = static_cast<float>(prototype) / static_cast<float>(frame);
    // As in ultralytics, cells of padding have no say where the picture ends with a cell, or an even share of one.
    const float margin = static_cast<float>(std::gcd(std::gcd(axis.offset, axis.scaled), frame / prototype)) / 2;
    for (int pixel = first_pixel; pixel < std::min(static_cast<int>(std::ceil(high)), axis.picture); ++pixel) {
      const float in_frame = std::clamp((static_cast<float>(pixel) + 0.5F) / axis.gain(), margin,
                                        static_cast<float>(axis.scaled) - margin) +
                             static_cast<float>(axis.offset);
      const float cell = std::clamp(in_frame * scale - 0.5F, 0.0F, static_cast<float>(prototype - 1));
      if (before.empty()) first_cell = static_cast<int>(cell);
      before.push_back(static_cast<int>(cell) - first_cell);
      fraction.push_back(cell - std::floor(cell));
      cells = before.back() + 2;
    }
  }
};

// The prototypes are mixed at their own size and then interpolated, within the box only.
Mask mask_of(const Tensor& prototypes, int64_t item, std::span<const float> weights, const Box& box,
             const Fitting& fitting, Sides frame) {
  const int64_t height = prototypes.shape()[2];
  const int64_t width = prototypes.shape()[3];
  const Samples across(box.x1, box.x2, fitting.x, frame.width, width);
  const Samples down(box.y1, box.y2, fitting.y, frame.height, height);
  std::vector<float> logits(int64_t{across.cells} * down.cells);  // A cell past the edge has no weight.
  const float* plane = prototypes.as<const float>().data() + item * std::ssize(weights) * height * width;
  for (const float weight : weights) {
    for (int64_t y = 0; y < std::min<int64_t>(down.cells, height - down.first_cell); ++y)
      for (int64_t x = 0; x < std::min<int64_t>(across.cells, width - across.first_cell); ++x)
        logits[y * across.cells + x] += weight * plane[(down.first_cell + y) * width + across.first_cell + x];
    plane += height * width;
  }

  Mask mask{across.first_pixel, down.first_pixel, static_cast<int>(across.before.size()),
            static_cast<int>(down.before.size())};
  mask.pixels.resize(int64_t{mask.width} * mask.height);
  const auto mix = [](float a, float b, float fraction) { return a + (b - a) * fraction; };
  std::vector<float> line(across.cells);
  for (int64_t y = 0; y < mask.height; ++y) {
    const float* upper = logits.data() + int64_t{down.before[y]} * across.cells;
    for (int x = 0; x < across.cells; ++x) line[x] = mix(upper[x], upper[across.cells + x], down.fraction[y]);
    for (int x = 0; x < mask.width; ++x)
      mask.pixels[y * mask.width + x] =
          mix(line[across.before[x]], line[across.before[x] + 1], across.fraction[x]) > 0 ? 1 : 0;
  }
  return mask;
}

Box clipped(const Box& box, const Fitting& fitting) {
  return {fitting.x.clipped(box.x1), fitting.y.clipped(box.y1), fitting.x.clipped(box.x2), fitting.y.clipped(box.y2)};
}

Box upright_around(const OrientedBox& box) {
  const float cos = std::abs(std::cos(box.angle));
  const float sin = std::abs(std::sin(box.angle));
  const float half_width = (box.width * cos + box.height * sin) / 2;
  const float half_height = (box.width * sin + box.height * cos) / 2;
  return {box.x - half_width, box.y - half_height, box.x + half_width, box.y + half_height};
}

}  // namespace

std::vector<Detection> objects_in(Tensors outputs, const onnx::Tail& tail, int64_t item, const Fitting& fitting,
                                  Sides frame, bool mapped) {
  const Sides picture = {fitting.x.picture, fitting.y.picture};
  const Fitting unchanged = Framing{Fit::kStretch, picture}.place(picture, picture);
  const Fitting& back = mapped ? unchanged : fitting;
  const int64_t fields = outputs[0].shape()[2];
  std::vector<Detection> objects;
  for (int32_t i = 0; i < outputs[1].as<const int32_t>()[item]; ++i) {
    const auto row = outputs[0].as<const float>().subspan((item * outputs[0].shape()[1] + i) * fields, fields);
    const std::span<const float> extras = row.subspan(Suppress::kFields);
    if (!std::ranges::all_of(extras, [](float x) { return std::isfinite(x); })) continue;
    Detection object{clipped({row[0], row[1], row[2], row[3]}, back), static_cast<int>(row[5]), row[4]};
    if (tail.head == "classifier")
      object.box = {0, 0, static_cast<float>(picture.width), static_cast<float>(picture.height)};
    if (tail.oriented) {
      object.oriented = {back.x.to_picture((row[0] + row[2]) / 2), back.y.to_picture((row[1] + row[3]) / 2),
                         (row[2] - row[0]) * back.x.gain(), (row[3] - row[1]) * back.y.gain(), extras[0]};
      object.box = clipped(upright_around(*object.oriented), unchanged);
    }
    for (size_t at = 0; tail.point_size > 1 && at + tail.point_size <= extras.size(); at += tail.point_size)
      object.keypoints.push_back(
          {back.x.clipped(extras[at]), back.y.clipped(extras[at + 1]), tail.point_size > 2 ? extras[at + 2] : 1});
    if (tail.masks) object.mask = mask_of(outputs[2], item, extras, object.box, fitting, frame);
    if (!object.mask || std::ranges::count(object.mask->pixels, 1) > 0) objects.push_back(std::move(object));
  }
  return objects;
}

}  // namespace planish::vision
