#include "vision/heads.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"

namespace planish::vision {
namespace {

constexpr int64_t kBoxFields = 4;  // cx, cy, w, h.

// Whether `count` is `per_cell` times the cells of a feature pyramid over the frame: strides 8, 16 and 32, or any other
// run of powers of two. This tells YOLOv5's three anchors a cell from YOLOX's one, and both from a list of final boxes.
bool fills_pyramid(int64_t count, int64_t per_cell, Size frame) {
  constexpr int64_t kFinestStride = 4;
  constexpr int64_t kCoarsestStride = 128;
  // A lone level is only believable at a fine stride: 300 final boxes are also 3 for each 64x64 cell of 640x640.
  constexpr int64_t kCoarsestFirstStride = 32;
  for (int64_t first = kFinestStride; first <= kCoarsestFirstStride; first *= 2) {
    int64_t cells = 0;
    for (int64_t stride = first; stride <= kCoarsestStride; stride *= 2) {
      cells += ceil_div(frame.width, stride) * ceil_div(frame.height, stride);
      if (cells * per_cell == count) return true;
    }
  }
  return false;
}

// The extent of one axis of the first output, if that is a table of floats for each image; else 0.
int64_t table_extent(const HeadEvidence& model, int axis) {
  if (model.outputs.empty()) return 0;
  const TensorType& table = model.outputs.front();
  return table.rank() == 3 && is_float(table.dtype) && table.shape[0] == model.batch ? table.shape[axis] : 0;
}

// Masks, key points and angles follow the classes, and would be read as more classes.
bool holds_only_boxes(const HeadEvidence& model, int64_t classes) {
  const auto is_raw_level = [](const TensorType& type) { return type.rank() == 5; };  // Older YOLOv5 exports add these.
  return (model.task.empty() || model.task == "detect") &&
         (model.named_classes == 0 || model.named_classes == classes) &&
         std::all_of(model.outputs.begin() + 1, model.outputs.end(), is_raw_level);
}

void add_candidate(std::vector<Detection>& found, const float* fields, int64_t step, int64_t class_id, float score) {
  const float x = fields[0];
  const float y = fields[step];
  const float half_width = fields[2 * step] / 2;
  const float half_height = fields[3 * step] / 2;
  if (!std::isfinite(x + y + half_width + half_height + score)) return;
  found.push_back(
      {{x - half_width, y - half_height, x + half_width, y + half_height}, static_cast<int>(class_id), score});
}

// One image's part of the first output.
Tensor table_of(std::span<const Tensor> outputs, int64_t item) {
  const Tensor& whole = outputs.front();
  const TensorType type{whole.dtype(), {whole.shape()[1], whole.shape()[2]}};
  const std::shared_ptr<const std::byte> start(whole.data() + item * type.bytes(), [whole](const std::byte*) {});
  return Tensor(type, start).cast(DType::kFloat32);
}

int64_t yolov5_classes(const HeadEvidence& model) { return table_extent(model, 2) - kBoxFields - 1; }

bool is_yolov5(const HeadEvidence& model) {
  // Six columns are also corners, score and class, as DeepStream-Yolo exports any number of classes.
  if (yolov5_classes(model) == 1 && model.named_classes == 0 && model.outputs.size() == 1) return false;
  return fills_pyramid(table_extent(model, 1), 3, model.frame) && holds_only_boxes(model, yolov5_classes(model));
}

std::vector<Detection> decode_yolov5(std::span<const Tensor> outputs, int64_t item, float confidence) {
  const Tensor table = table_of(outputs, item);
  const std::span<const float> values = table.as<const float>();
  const int64_t columns = table.shape()[1];
  std::vector<Detection> found;
  for (size_t at = 0; at < values.size(); at += columns) {
    const float* row = &values[at];
    const float objectness = row[kBoxFields];
    if (objectness <= confidence) continue;
    const float* classes = row + kBoxFields + 1;
    const float* best = std::max_element(classes, row + columns);
    if (objectness * *best > confidence) add_candidate(found, row, 1, best - classes, objectness * *best);
  }
  return found;
}

int64_t yolov8_classes(const HeadEvidence& model) { return table_extent(model, 1) - kBoxFields; }

bool is_yolov8(const HeadEvidence& model) {
  return fills_pyramid(table_extent(model, 2), 1, model.frame) && holds_only_boxes(model, yolov8_classes(model));
}

std::vector<Detection> decode_yolov8(std::span<const Tensor> outputs, int64_t item, float confidence) {
  const Tensor table = table_of(outputs, item);
  const float* values = table.as<const float>().data();
  const int64_t classes = table.shape()[0] - kBoxFields;
  const int64_t boxes = table.shape()[1];
  const float* scores = values + kBoxFields * boxes;
  // A class is a row, so the maximum vectorises across boxes; only the few that pass are searched for their class.
  std::vector<float> best(boxes, confidence);
  for (int64_t c = 0; c < classes; ++c)
    for (int64_t box = 0; box < boxes; ++box) best[box] = std::max(best[box], scores[c * boxes + box]);
  std::vector<Detection> found;
  for (int64_t box = 0; box < boxes; ++box) {
    if (best[box] <= confidence) continue;
    int64_t c = 0;
    while (c + 1 < classes && scores[c * boxes + box] != best[box]) ++c;
    add_candidate(found, values + box, boxes, c, best[box]);
  }
  return found;
}

constexpr Head kHeads[] = {
    {"yolov5", "[batch, boxes, 5 + classes]: cx, cy, w, h, objectness, classes", yolov5_classes, is_yolov5,
     decode_yolov5},
    {"yolov8", "[batch, 4 + classes, boxes]: cx, cy, w, h, classes", yolov8_classes, is_yolov8, decode_yolov8},
};

std::string describe(const HeadEvidence& model) {
  std::string text;
  for (const TensorType& type : model.outputs) text += (text.empty() ? "" : ", ") + to_string(type);
  text += fmt::format(" for {}x{} pixels", model.frame.width, model.frame.height);
  if (model.named_classes > 0) text += fmt::format("; {} classes named", model.named_classes);
  if (!model.task.empty()) text += fmt::format("; task \"{}\"", model.task);
  return text;
}

}  // namespace

std::span<const Head> all_heads() { return kHeads; }

const Head& choose_head(const HeadEvidence& model, std::string_view name) {
  std::vector<const Head*> chosen;
  std::string choices;
  bool any_fits = false;
  for (const Head& head : kHeads) {
    const bool fits = head.classes(model) > 0;
    if (fits && (name.empty() ? head.recognises(model) : head.name == name)) chosen.push_back(&head);
    any_fits = any_fits || fits;
    choices += fmt::format("\n  --head {}   {}", head.name, head.layout);
  }
  if (chosen.size() == 1) return *chosen.front();
  if (!name.empty()) fail("the outputs ({}) do not fit --head {}. The heads are:{}", describe(model), name, choices);
  if (!any_fits) fail("the outputs ({}) are not those of a detector that Planish reads:{}", describe(model), choices);
  fail(
      "cannot tell what the outputs ({}) mean: detectors of several families have such shapes. If the first is laid "
      "out "
      "as one of these, say which:{}",
      describe(model), choices);
}

}  // namespace planish::vision
