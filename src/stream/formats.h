// A frame's results as JSON lines, YOLO text and COCO JSON. A field's name and meaning never change; more may come.
#pragma once

#include "stream/frame.h"
#include "vision/names.h"

namespace planish::stream {

std::string json_line(const Frame& frame, const vision::Names& names);

// A line an object, as the labels of a training set have it; then its score if asked, and its track id if it has one.
std::string yolo_text(const Frame& frame, const vision::Names& names, vision::Task task, bool with_scores);

// The entries of a COCO file's three lists.
std::string coco_image(const Frame& frame, int64_t image_id);
std::string coco_annotation(const Frame& frame, size_t detection, int64_t id, int64_t image_id, int64_t category_id);
std::string coco_category(int64_t id, const std::string& name);

}  // namespace planish::stream
