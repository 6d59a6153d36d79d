#include "vision/outline.h"

#include <cmath>
#include <utility>

namespace planish::vision {
namespace {

bool is_set(const Mask& mask, int x, int y) {
  return x >= 0 && y >= 0 && x < mask.width && y < mask.height && mask.pixels[int64_t{y} * mask.width + x] != 0;
}

// Walks east from the top left corner of a pixel, with the object on its right, until it is back. Marks the pixels
// whose top edge it passes, and returns the area that it went around, which is negative for a hole.
int64_t walk(const Mask& mask, int start_x, int start_y, std::vector<bool>& passed, Polygon& corners) {
  int x = start_x, y = start_y, dx = 1, dy = 0;
  int64_t area = 0;
  do {
    if (dx == 1) passed[int64_t{y} * mask.width + x] = true;
    area += int64_t{x} * dy;
    x += dx;
    y += dy;
    const bool left = is_set(mask, x + (dx + dy - 1) / 2, y + (dy - dx - 1) / 2);
    const bool right = is_set(mask, x + (dx - dy - 1) / 2, y + (dy + dx - 1) / 2);
    if (right && !left) continue;
    const int turn = left ? -1 : 1;
    dx = -turn * std::exchange(dy, turn * dx);
    corners.push_back({static_cast<float>(mask.left + x), static_cast<float>(mask.top + y)});
  } while (x != start_x || y != start_y || dx != 1);
  return area;
}

// Of unset and set pixels in turn, column by column.
std::vector<int64_t> runs_of(const Mask& mask, Size picture) {
  std::vector<int64_t> runs = {0};
  const auto extend = [&runs](bool set, int64_t length) {
    if (length > 0 && set != (runs.size() % 2 == 0)) runs.push_back(0);
    runs.back() += length;
  };
  extend(false, int64_t{mask.left} * picture.height);
  for (int x = 0; x < mask.width; ++x) {
    extend(false, mask.top);
    for (int y = 0; y < mask.height; ++y) extend(is_set(mask, x, y), 1);
    extend(false, picture.height - mask.top - mask.height);
  }
  extend(false, int64_t{picture.width - mask.left - mask.width} * picture.height);
  return runs;
}

}  // namespace

Polygon corners_of(const Box& box) { return {{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}}; }

Polygon corners_of(const OrientedBox& box) {
  const float cos = std::cos(box.angle), sin = std::sin(box.angle);
  Polygon corners = corners_of(Box{-box.width / 2, -box.height / 2, box.width / 2, box.height / 2});
  for (Point& p : corners) p = {box.x + p.x * cos - p.y * sin, box.y + p.x * sin + p.y * cos};
  return corners;
}

Polygon outline_of(const Mask& mask) {
  std::vector<bool> passed(mask.pixels.size());
  Polygon largest;
  int64_t largest_area = 0;
  for (int y = 0; y < mask.height; ++y)
    for (int x = 0; x < mask.width; ++x) {
      if (!is_set(mask, x, y) || is_set(mask, x, y - 1) || passed[int64_t{y} * mask.width + x]) continue;
      Polygon corners;
      if (const int64_t area = walk(mask, x, y, passed, corners); area > largest_area) {
        largest = std::move(corners);
        largest_area = area;
      }
    }
  return largest;
}

// From the fourth on, a run is given less the last of its kind. Each character has five bits of that signed number, the
// lowest first, and a sixth that says whether more follow.
std::string coco_run_lengths(const Mask& mask, Size picture) {
  const std::vector<int64_t> runs = runs_of(mask, picture);
  std::string text;
  for (size_t i = 0; i < runs.size(); ++i)
    for (int64_t rest = runs[i] - (i > 2 ? runs[i - 2] : 0);; rest >>= 5) {
      const bool fits = rest >= -16 && rest < 16;
      text += static_cast<char>('0' + (rest & 31) + (fits ? 0 : 32));
      if (fits) break;
    }
  return text;
}

}  // namespace planish::vision
