#include "vision/annotate.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "vision/outline.h"

namespace planish::vision {
namespace {

using Colour = std::array<uint8_t, Image::kChannels>;

// All light enough for black text.
constexpr Colour kPalette[] = {{255, 214, 10},  {64, 224, 255},  {255, 128, 128}, {128, 255, 96},
                               {255, 160, 255}, {255, 168, 64},  {160, 176, 255}, {96, 255, 208},
                               {240, 240, 240}, {208, 224, 112}, {255, 200, 176}};
constexpr Colour kInk = {0, 0, 0};
constexpr int kOpaque = 255, kMaskOpacity = 112;
constexpr size_t kLongestName = 96;  // In bytes.

// Between COCO's 17 keypoints of a person: the face, the arms, the trunk and the legs.
constexpr size_t kPersonKeypoints = 17;
constexpr std::pair<int, int> kLimbs[] = {{0, 1}, {0, 2},  {1, 3},  {2, 4},   {5, 7},   {7, 9},   {6, 8},   {8, 10},
                                          {5, 6}, {5, 11}, {6, 12}, {11, 12}, {11, 13}, {13, 15}, {12, 14}, {14, 16}};

struct Rectangle {
  int x1, y1, x2, y2;  // The second corner is outside.
};

// A model may give anything, NaN too.
int whole(float position) {
  constexpr float kFar = 1 << 17;
  return static_cast<int>(std::lround(std::fmin(std::fmax(position, -kFar), kFar)));
}

template <class Opacity>
void blend(Image& image, const Rectangle& area, const Colour& colour, const Opacity& opacity_at) {
  for (int y = std::max(area.y1, 0); y < std::min(area.y2, image.height()); ++y)
    for (int x = std::max(area.x1, 0); x < std::min(area.x2, image.width()); ++x) {
      const int opacity = opacity_at(int64_t{y - area.y1} * (area.x2 - area.x1) + x - area.x1);
      uint8_t* pixel = image.pixel(x, y);
      for (int c = 0; c < Image::kChannels; ++c) pixel[c] += (colour[c] - pixel[c]) * opacity / kOpaque;
    }
}

void paint(Image& image, const Rectangle& area, const Colour& colour) {
  blend(image, area, colour, [](int64_t /*position*/) { return kOpaque; });
}

void draw_dot(Image& image, int x, int y, int side, const Colour& colour) {
  paint(image, {x - side / 2, y - side / 2, x - side / 2 + side, y - side / 2 + side}, colour);
}

void draw_line(Image& image, Point from, Point to, int thickness, const Colour& colour) {
  const int x = whole(from.x), y = whole(from.y);
  const int64_t dx = whole(to.x) - x, dy = whole(to.y) - y, steps = std::max({std::abs(dx), std::abs(dy), int64_t{1}});
  for (int64_t step = 0; step <= steps; ++step)
    draw_dot(image, x + dx * step / steps, y + dy * step / steps, thickness, colour);
}

void draw_frame(Image& image, const Rectangle& box, int thickness, const Colour& colour) {
  paint(image, {box.x1, box.y1, box.x2, box.y1 + thickness}, colour);
  paint(image, {box.x1, box.y2 - thickness, box.x2, box.y2}, colour);
  paint(image, {box.x1, box.y1, box.x1 + thickness, box.y2}, colour);
  paint(image, {box.x2 - thickness, box.y1, box.x2, box.y2}, colour);
}

void draw_keypoints(Image& image, std::span<const Keypoint> points, int thickness, const Colour& colour) {
  if (points.size() == kPersonKeypoints)
    for (const auto& [a, b] : kLimbs)
      if (std::min(points[a].score, points[b].score) >= kVisibleScore)
        draw_line(image, {points[a].x, points[a].y}, {points[b].x, points[b].y}, thickness, colour);
  for (const Keypoint& point : points) {
    if (point.score < kVisibleScore) continue;
    draw_dot(image, whole(point.x), whole(point.y), 2 * thickness + 2, kInk);
    draw_dot(image, whole(point.x), whole(point.y), 2 * thickness, colour);
  }
}

void draw_object(Image& image, const Detection& found, int thickness, const Colour& colour) {
  if (const std::optional<Mask>& mask = found.mask)
    blend(image, {mask->left, mask->top, mask->left + mask->width, mask->top + mask->height}, colour,
          [&](int64_t position) { return mask->pixels[position] * kMaskOpacity; });
  if (found.oriented) {
    const Polygon corners = corners_of(*found.oriented);
    for (size_t i = 0; i < corners.size(); ++i)
      draw_line(image, corners[i], corners[(i + 1) % corners.size()], thickness, colour);
  } else {
    draw_frame(image, {whole(found.box.x1), whole(found.box.y1), whole(found.box.x2), whole(found.box.y2)}, thickness,
               colour);
  }
  draw_keypoints(image, found.keypoints, thickness, colour);
}

// With its lower left corner at `foot`, or as near to that as stays in the picture.
void draw_tag(Image& image, Point foot, const Font::Ink& text, const Colour& colour) {
  const int margin = text.size.height / 5, width = text.size.width + 2 * margin;
  const int left = std::max(0, std::min(whole(foot.x), image.width() - width));
  const int top = std::max(0, whole(foot.y) - text.size.height);
  paint(image, {left, top, left + width, top + text.size.height}, colour);
  blend(image, {left + margin, top, left + width - margin, top + text.size.height}, kInk,
        [&](int64_t position) { return text.coverage[position]; });
}

}  // namespace

void annotate(Image& image, std::span<const Detection> detections, const Names& names, Task task,
              std::span<const int64_t> tracks, const Font& font) {
  const int text_height = std::max(15, (image.width() + image.height()) / 100);
  const auto colour_of = [&](size_t i) {
    return kPalette[(tracks.empty() ? detections[i].class_id : tracks[i]) % std::size(kPalette)];
  };
  if (task != Task::kClassify)
    for (size_t i = 0; i < detections.size(); ++i)
      draw_object(image, detections[i], (text_height + 3) / 8, colour_of(i));
  // Tags go over all frames, and the best go on top.
  for (size_t i = detections.size(); i-- > 0;) {
    const Detection& found = detections[i];
    std::string text = fmt::format("{} {:.2f}", names.at(found.class_id).substr(0, kLongestName), found.score);
    if (!font.has_glyphs_for(text)) text = fmt::format("{}: {}", found.class_id, text);
    if (!tracks.empty()) text = fmt::format("#{} {}", tracks[i], text);
    Point foot = {found.box.x1, found.box.y1};
    if (found.oriented) foot = std::ranges::min(corners_of(*found.oriented), {}, &Point::y);
    if (task == Task::kClassify) foot = {0, static_cast<float>((i + 1) * text_height)};
    draw_tag(image, foot, font.render(text, text_height), colour_of(i));
  }
}

}  // namespace planish::vision
