#include "stream/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "vision/outline.h"

namespace planish::stream {
namespace {

using vision::Detection;

// Bytes that are not UTF-8, as a path may hold, become U+FFFD.
std::string json_text(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// So that 0.8231F is not written as 0.8230999708175659. Building a tree of JSON values would cost more than a GPU takes
// to find the objects.
std::string number(double value, double scale) {
  return std::isfinite(value) ? fmt::format("{}", std::round(value * scale) / scale + 0.0) : "null";
}
std::string pixels(double value) { return number(value, 1e2); }
std::string fine(double value) { return number(value, 1e5); }

template <class Items, class Text>
std::string list(const Items& items, const Text& text_of) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + text_of(item);
  return "[" + text + "]";
}
std::string pixel_list(std::initializer_list<double> values) { return list(values, pixels); }
std::string point_text(const vision::Point& point) { return pixels(point.x) + "," + pixels(point.y); }

std::string mask_json(const vision::Mask& mask, vision::Size size) {
  return fmt::format(R"({{"size":[{},{}],"counts":{}}})", size.height, size.width,
                     json_text(vision::coco_run_lengths(mask, size)));
}

std::string frame_fields(const Frame& frame) {
  std::string text = fmt::format(R"("width":{},"height":{})", frame.image->width(), frame.image->height());
  if (!frame.is_picture()) text += fmt::format(R"(,"frame":{},"time":{})", frame.index, number(frame.time, 1e3));
  if (frame.is_live()) text += R"(,"timestamp":)" + number(frame.timestamp, 1e3);
  return text;
}

std::string detection_json(const Frame& frame, size_t i, const vision::Names& names) {
  const Detection& found = frame.detections[i];
  std::string text = fmt::format(R"({{"box":{},"class":{},"label":{},"score":{})",
                                 pixel_list({found.box.x1, found.box.y1, found.box.x2, found.box.y2}), found.class_id,
                                 json_text(names[found.class_id]), fine(found.score));
  if (!frame.tracks.empty()) text += fmt::format(R"(,"track":{})", frame.tracks[i]);
  if (found.mask) text += R"(,"mask":)" + mask_json(*found.mask, frame.image->size());
  if (!found.keypoints.empty())
    text += R"(,"keypoints":)" + list(found.keypoints, [](const vision::Keypoint& point) {
              return fmt::format("[{},{}]", point_text({point.x, point.y}), fine(point.score));
            });
  if (const auto& box = found.oriented)
    text += fmt::format(R"(,"oriented":[{},{},{}])", point_text({box->x, box->y}),
                        point_text({box->width, box->height}), fine(box->angle));
  return text + "}";
}

// As fractions of the picture.
std::string yolo_geometry(const Detection& found, vision::Size size) {
  std::string text;
  const auto add = [&](double x, double y) { text += fmt::format(" {:.6f} {:.6f}", x / size.width, y / size.height); };
  const vision::Box& box = found.box;
  if (found.mask || found.oriented) {
    const vision::Polygon polygon = found.mask ? vision::outline_of(*found.mask) : vision::corners_of(*found.oriented);
    for (const vision::Point& point : polygon.empty() ? vision::corners_of(box) : polygon) add(point.x, point.y);
    return text;
  }
  add((box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2);
  add(box.x2 - box.x1, box.y2 - box.y1);
  for (const vision::Keypoint& point : found.keypoints) {
    add(point.x, point.y);
    text += fmt::format(" {:.5f}", point.score);
  }
  return text;
}

}  // namespace

std::string json_line(const Frame& frame, const vision::Names& names) {
  const std::string detections = list(frame.detections, [&](const Detection& found) {
    return detection_json(frame, &found - frame.detections.data(), names);
  });
  return fmt::format(R"({{"source":{},{},"detections":{}{}}})"
                     "\n",
                     json_text(frame.source->name), frame_fields(frame), detections,
                     frame.saved.empty() ? "" : R"(,"saved":)" + json_text(frame.saved));
}

std::string yolo_text(const Frame& frame, const vision::Names& names, vision::Task task, bool with_scores) {
  std::string text;
  for (size_t i = 0; i < frame.detections.size(); ++i) {
    const Detection& found = frame.detections[i];
    if (task == vision::Task::kClassify) {
      text += fmt::format("{:.5f} {}\n", found.score, names[found.class_id]);
      continue;
    }
    text += fmt::format("{}{}{}{}\n", found.class_id, yolo_geometry(found, frame.image->size()),
                        with_scores ? fmt::format(" {:.5f}", found.score) : "",
                        frame.tracks.empty() ? "" : fmt::format(" {}", frame.tracks[i]));
  }
  return text;
}

std::string coco_image(const Frame& frame, int64_t image_id) {
  return fmt::format(R"({{"id":{},"file_name":{},{}}})", image_id, json_text(frame.source->name), frame_fields(frame));
}

std::string coco_annotation(const Frame& frame, size_t detection, int64_t id, int64_t image_id, int64_t category_id) {
  const Detection& found = frame.detections[detection];
  const double width = found.box.x2 - found.box.x1, height = found.box.y2 - found.box.y1;
  double area = found.oriented ? found.oriented->width * found.oriented->height : width * height;
  if (found.mask) area = static_cast<double>(std::ranges::count(found.mask->pixels, 1));
  std::string text = fmt::format(
      R"({{"id":{},"image_id":{},"category_id":{},"bbox":{},"area":{},"iscrowd":0,"score":{})", id, image_id,
      category_id, pixel_list({found.box.x1, found.box.y1, width, height}), pixels(area), fine(found.score));
  if (!frame.tracks.empty()) text += fmt::format(R"(,"track_id":{})", frame.tracks[detection]);
  if (found.mask) text += R"(,"segmentation":)" + mask_json(*found.mask, frame.image->size());
  if (found.oriented) text += R"(,"segmentation":[)" + list(vision::corners_of(*found.oriented), point_text) + "]";
  if (!found.keypoints.empty())
    text += R"(,"keypoints":)" + list(found.keypoints, [](const vision::Keypoint& point) {
              return point_text({point.x, point.y}) + (point.score >= vision::kVisibleScore ? ",2" : ",1");
            });
  return text + "}";
}

std::string coco_category(int64_t id, const std::string& name) {
  return fmt::format(R"({{"id":{},"name":{}}})", id, json_text(name));
}

}  // namespace planish::stream
