#include "vision/annotate.h"

#include <fmt/core.h>
#include <stb/stb_easy_font.h>

#include <algorithm>
#include <array>

namespace planish::vision {
namespace {

using Colour = std::array<uint8_t, Image::kChannels>;

// All light enough for black text.
constexpr Colour kPalette[] = {{255, 214, 10},  {64, 224, 255},  {255, 128, 128}, {128, 255, 96},
                               {255, 160, 255}, {255, 168, 64},  {160, 176, 255}, {96, 255, 208},
                               {240, 240, 240}, {208, 224, 112}, {255, 200, 176}};
constexpr Colour kInk = {0, 0, 0};

// In dots of the font.
constexpr int kTagHeight = 12;
constexpr int kTagMargin = 2;
constexpr size_t kLongestName = 64;

struct Rectangle {
  int x1, y1, x2, y2;  // The second corner is outside.
};

void paint(Image& image, const Rectangle& area, const Colour& colour) {
  for (int y = std::max(area.y1, 0); y < std::min(area.y2, image.height()); ++y)
    for (int x = std::max(area.x1, 0); x < std::min(area.x2, image.width()); ++x)
      std::ranges::copy(colour, image.pixel(x, y));
}

void draw_frame(Image& image, const Rectangle& box, int thickness, const Colour& colour) {
  paint(image, {box.x1, box.y1, box.x2, box.y1 + thickness}, colour);
  paint(image, {box.x1, box.y2 - thickness, box.x2, box.y2}, colour);
  paint(image, {box.x1, box.y1, box.x1 + thickness, box.y2}, colour);
  paint(image, {box.x2 - thickness, box.y1, box.x2, box.y2}, colour);
}

// Printable ASCII only: the font indexes its tables with each character, unchecked.
std::string tag_text(const Detection& detection, const std::string& name) {
  std::string text;
  for (const unsigned char byte : name) {
    const bool continues_character = (byte & 0xc0) == 0x80;
    if (!continues_character) text += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '?';
  }
  if (text != name) text = fmt::format("{}: {}", detection.class_id, text);
  return fmt::format("{} {:.2f}", text.substr(0, kLongestName), detection.score);
}

// The font gives each stroke as the four corners of an upright rectangle, clockwise from the top left.
std::vector<Rectangle> strokes_of(std::string& text) {
  struct Vertex {
    float x, y, z;
    uint32_t colour;
  };
  constexpr size_t kMostStrokesInACharacter = 16;
  std::vector<std::array<Vertex, 4>> quads(text.size() * kMostStrokesInACharacter);
  quads.resize(
      stb_easy_font_print(0, 0, text.data(), nullptr, quads.data(), static_cast<int>(std::span(quads).size_bytes())));
  std::vector<Rectangle> strokes;
  strokes.reserve(quads.size());
  for (const auto& quad : quads)
    strokes.push_back({static_cast<int>(quad[0].x), static_cast<int>(quad[0].y), static_cast<int>(quad[2].x),
                       static_cast<int>(quad[2].y)});
  return strokes;
}

// Above the box, or as near to that as stays in the picture. A dot of the font is `dot` pixels wide.
void draw_tag(Image& image, const Rectangle& box, std::string text, int dot, const Colour& colour) {
  const int width = (stb_easy_font_width(text.data()) + 2 * kTagMargin - 1) * dot;
  const int height = kTagHeight * dot;
  const int left = std::max(0, std::min(box.x1, image.width() - width));
  const int top = std::max(0, box.y1 - height);
  paint(image, {left, top, left + width, top + height}, colour);
  const int x = left + kTagMargin * dot;
  const int y = top + kTagMargin * dot;
  for (const Rectangle& stroke : strokes_of(text))
    paint(image, {x + stroke.x1 * dot, y + stroke.y1 * dot, x + stroke.x2 * dot, y + stroke.y2 * dot}, kInk);
}

}  // namespace

void annotate(Image& image, std::span<const Detection> detections, const Names& names) {
  const int dot = std::max(1, (image.width() + image.height() + 500) / 800);
  const auto colour_of = [](const Detection& found) { return kPalette[found.class_id % std::size(kPalette)]; };
  const auto rectangle_of = [](const Detection& found) {
    const auto whole = [](float position) { return static_cast<int>(std::lround(position)); };
    return Rectangle{whole(found.box.x1), whole(found.box.y1), whole(found.box.x2), whole(found.box.y2)};
  };
  for (const Detection& found : detections) draw_frame(image, rectangle_of(found), dot + 1, colour_of(found));
  // Tags go over all frames, and the best go on top.
  for (auto found = detections.rbegin(); found != detections.rend(); ++found)
    draw_tag(image, rectangle_of(*found), tag_text(*found, names.at(found->class_id)), dot, colour_of(*found));
}

}  // namespace planish::vision
