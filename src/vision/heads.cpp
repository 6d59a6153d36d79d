#include "vision/heads.h"

#include <algorithm>

#include "base/math.h"

namespace planish::vision {
namespace {

using onnx::Tail;
using Output = HeadEvidence::Output;
using Reading = std::optional<Tail>;
using Range = Preprocessing::Range;

constexpr int64_t kBoxFields = 4;
constexpr int64_t kListedFields = 6;  // A box, its score and its class.

// Whether `count` is `per_cell` times the cells of a feature pyramid over the frame: strides 8, 16 and 32, or any other
// run of powers of two. This tells YOLOv5's three anchors a cell from YOLOX's one, and both from a list of final boxes.
bool fills_pyramid(int64_t count, int64_t per_cell, Sides frame) {
  constexpr int64_t kFinestStride = 4;
  constexpr int64_t kCoarsestStride = 128;
  // The few cells of coarser pyramids are also the counts of final boxes or of fields: 300 for 640x640, 38 for 160x160.
  constexpr int64_t kCoarsestFirstStride = 16;
  for (int64_t first = kFinestStride; first <= kCoarsestFirstStride; first *= 2) {
    int64_t cells = 0;
    for (int64_t stride = first; stride <= kCoarsestStride; stride *= 2) {
      cells += ceil_div(frame.width, stride) * ceil_div(frame.height, stride);
      if (cells * per_cell == count) return true;
    }
  }
  return false;
}

bool has_rank(const Output& output, size_t rank) { return output.shape.size() == rank && is_float(output.dtype); }
bool is_raw_level(const Output& output) { return has_rank(output, 5); }

// The extent of one axis of the first output, if that is a table for each picture; else 0.
int64_t extent(const HeadEvidence& model, int axis) {
  if (model.outputs.empty() || !has_rank(model.outputs[0], 3)) return 0;
  const Shape& shape = model.outputs[0].shape;
  return shape[0] == model.batch || shape[0] < 0 ? shape[axis] : 0;
}

bool has_cells(const HeadEvidence& model, int64_t per_cell) {
  return fills_pyramid(extent(model, 1), per_cell, model.frame);
}

bool ends_with(const HeadEvidence& model, std::initializer_list<const char*> ops) {
  return std::ranges::any_of(ops, [&](const char* op) { return model.last_ops.contains(op); });
}

Reading with_classes(Reading tail, int64_t classes) {
  if (!tail || classes < 1 || classes > kMostClasses) return std::nullopt;
  tail->classes = static_cast<int>(classes);
  return tail;
}

// The first output alone, of a head that finds nothing but boxes.
Reading plain(const HeadEvidence& model) {
  if (model.outputs.empty() || model.task.value_or(Task::kDetect) != Task::kDetect) return std::nullopt;
  return Tail{.sources = {model.outputs[0].name}};
}

// The first output, with what follows the scores in it: mask coefficients, key points or an angle.
Reading with_extras(const HeadEvidence& model) {
  if (extent(model, 1) == 0) return std::nullopt;
  Tail tail{.sources = {model.outputs[0].name}};
  const bool has_prototypes =
      model.outputs.size() > 1 && has_rank(model.outputs[1], 4) && model.outputs[1].shape[1] > 0;
  const Task task = model.task.value_or(has_prototypes ? Task::kSegment : Task::kDetect);
  if (task == Task::kClassify || (task == Task::kSegment && !has_prototypes)) return std::nullopt;
  if (task == Task::kSegment) {
    tail.sources.push_back(model.outputs[1].name);
    tail.extras = static_cast<int>(std::min<int64_t>(model.outputs[1].shape[1], INT16_MAX));
  } else if (task == Task::kPose) {
    const std::vector<int>& points = model.keypoints;
    if (points.size() != 2 || points[0] < 1 || (points[1] != 2 && points[1] != 3))
      fail(
          "the model does not say how many key points it finds: give that and the numbers of each, as --keypoints "
          "17x3");
    tail.extras = points[0] * points[1];
    tail.point_size = points[1];
  } else if (task == Task::kOriented) {
    tail.extras = 1;
  }
  tail.masks = task == Task::kSegment;
  tail.oriented = task == Task::kOriented;
  return tail;
}

// A table whose `fields` are a box, `leading` more, the classes and the extras.
Reading scored(const HeadEvidence& model, int64_t fields, int64_t leading) {
  const Reading tail = with_extras(model);
  return with_classes(tail, fields - kBoxFields - leading - (tail ? tail->extras : 0));
}

// The outputs with these names, but for TensorFlow's ":0".
Reading named(const HeadEvidence& model, std::initializer_list<std::string_view> names) {
  Tail tail;
  for (const std::string_view name : names)
    for (const Output& output : model.outputs)
      if (output.name.substr(0, output.name.find(':')) == name) tail.sources.push_back(output.name);
  return plain(model) && tail.sources.size() == names.size() ? Reading(tail) : std::nullopt;
}

// All the outputs, if there are so many.
Reading in_order(const HeadEvidence& model, size_t count) {
  Tail tail;
  for (const Output& output : model.outputs) tail.sources.push_back(output.name);
  return plain(model) && tail.sources.size() == count ? Reading(tail) : std::nullopt;
}

// Nothing is left over: the names agree, and any other outputs are the raw levels that older YOLOv5 exports add.
bool explains(const HeadEvidence& model, const Tail& tail) {
  return (model.named_classes == 0 || tail.classes == 0 || model.named_classes == tail.classes) &&
         std::ranges::all_of(std::span(model.outputs).subspan(tail.sources.size()), is_raw_level);
}

Reading read_yolov5(const HeadEvidence& model) { return scored(model, extent(model, 2), 1); }

// With six columns it might be DeepStream-Yolo's, or a YOLOv7 that scores otherwise.
bool is_yolov5(const HeadEvidence& model, const Tail& tail) {
  return has_cells(model, 3) && explains(model, tail) && !ends_with(model, {"ArgMax"}) &&
         (extent(model, 2) != kListedFields || model.named_classes == 1 || model.outputs.size() > 1);
}

Reading read_yolov7(const HeadEvidence& model) {
  Reading tail = plain(model);
  if (!tail || !std::ranges::all_of(model.outputs, is_raw_level))
    return with_classes(tail, extent(model, 2) - kBoxFields - 1);
  std::vector<Output> levels = model.outputs;
  std::ranges::stable_sort(levels, std::greater(), [](const Output& level) { return level.shape[2]; });
  tail->sources.clear();
  for (const Output& level : levels) tail->sources.push_back(level.name);
  return with_classes(tail, levels[0].shape[4] - kBoxFields - 1);
}

bool is_yolov7(const HeadEvidence& model, const Tail& /*tail*/) { return is_raw_level(model.outputs[0]); }

Reading read_yolov7_nms(const HeadEvidence& model) {
  const Reading tail = plain(model);
  return tail && has_rank(model.outputs[0], 2) && model.outputs[0].shape[1] == kListedFields + 1 ? tail : std::nullopt;
}

bool is_yolov7_nms(const HeadEvidence& model, const Tail& tail) {
  return explains(model, tail) && ends_with(model, {"NonMaxSuppression"});
}

Reading read_efficient_nms(const HeadEvidence& model) {
  if (Reading tail = named(model, {"num_dets", "det_boxes", "det_scores", "det_classes"})) return tail;
  const Reading tail = in_order(model, 4);
  return tail && !is_float(model.outputs[0].dtype) ? tail : std::nullopt;
}

bool is_efficient_nms(const HeadEvidence& /*model*/, const Tail& tail) { return tail.sources[0] == "num_dets"; }

Reading read_yolov8(const HeadEvidence& model) { return scored(model, extent(model, 1), 0); }

// Key points and angles are a third part of the table, and would be read as more classes.
bool is_yolov8(const HeadEvidence& model, const Tail& tail) {
  return fills_pyramid(extent(model, 2), 1, model.frame) && explains(model, tail) &&
         (model.parts != 3 || tail.extras > 0 || model.task || model.named_classes > 0);
}

Reading read_yolov10(const HeadEvidence& model) {
  const Reading tail = with_extras(model);
  return tail && (extent(model, 2) == kListedFields + tail->extras || extent(model, 2) < 0) ? tail : std::nullopt;
}

// Only ultralytics writes a task.
bool is_yolov10(const HeadEvidence& model, const Tail& tail) {
  const bool selects = ends_with(model, {"TopK", "NonMaxSuppression"});
  return model.task && !model.deformable && explains(model, tail) &&
         (selects || !(has_cells(model, 1) || has_cells(model, 3)));
}

Reading read_deepstream(const HeadEvidence& model) {
  return extent(model, 2) == kListedFields ? plain(model) : std::nullopt;
}

bool is_deepstream(const HeadEvidence& model, const Tail& tail) {
  return (has_cells(model, 1) || has_cells(model, 3)) && explains(model, tail) && ends_with(model, {"ArgMax"}) &&
         !ends_with(model, {"TopK", "NonMaxSuppression"});
}

Reading read_yolox(const HeadEvidence& model) { return with_classes(plain(model), extent(model, 2) - kBoxFields - 1); }

// YOLOv6, and a YOLOX that decodes its own boxes, have the same shape.
bool is_yolox(const HeadEvidence& model, const Tail& tail) {
  return has_cells(model, 1) && explains(model, tail) && ends_with(model, {"Sigmoid"}) &&
         !ends_with(model, {"Add", "Sub", "Mul", "Div", "Exp", "ArgMax"});
}

// As transformers exports them: logits, then boxes.
Reading read_queries(const HeadEvidence& model, int64_t no_object) {
  if (!plain(model) || model.outputs.size() < 2 || model.outputs[1].shape != Shape{model.batch, extent(model, 1), 4})
    return std::nullopt;
  return with_classes(Tail{.sources = {model.outputs[0].name, model.outputs[1].name}}, extent(model, 2) - no_object);
}

// Six columns are a score and a class, unless they are joined from just boxes and the scores of two classes.
Reading read_rtdetr(const HeadEvidence& model) {
  if (Reading tail = read_queries(model, 0)) {
    tail->every_class = true;
    return tail;
  }
  if (extent(model, 2) == kListedFields && model.parts != 2) return plain(model);
  return with_classes(plain(model), extent(model, 2) - kBoxFields);
}

bool is_rtdetr(const HeadEvidence& model, const Tail& tail) {
  return model.deformable && tail.sources.size() == 1 && explains(model, tail);
}

Reading read_detr(const HeadEvidence& model) { return read_queries(model, 1); }

// DETR's descendants have the same outputs, for more queries, and score them with a sigmoid.
bool is_detr(const HeadEvidence& model, const Tail& /*tail*/) {
  constexpr int64_t kQueries = 100;
  return extent(model, 1) == kQueries && !model.deformable && named(model, {"logits", "pred_boxes"});
}

Reading read_lists(const HeadEvidence& model) {
  if (Reading tail = named(model, {"boxes", "scores", "labels"})) return tail;
  const Reading tail = in_order(model, 3);
  return tail && !model.outputs[0].shape.empty() && model.outputs[0].shape.back() == kBoxFields ? tail : std::nullopt;
}

bool is_lists(const HeadEvidence& model, const Tail& tail) { return model.takes_sizes && tail.sources[0] == "boxes"; }

Reading read_ssd(const HeadEvidence& model) {
  return named(model, {"num_detections", "detection_boxes", "detection_scores", "detection_classes"});
}

// The NMS plugins' count is an integer, and their boxes may be in any order and unit.
bool is_ssd(const HeadEvidence& model, const Tail& tail) {
  return is_float(std::ranges::find(model.outputs, tail.sources[0], &Output::name)->dtype);
}

Reading read_classifier(const HeadEvidence& model) {
  if (model.outputs.empty() || !has_rank(model.outputs[0], 2) || model.outputs[0].shape[0] != model.batch ||
      model.task.value_or(Task::kClassify) != Task::kClassify)
    return std::nullopt;
  return with_classes(Tail{.sources = {model.outputs[0].name},
                           .logits = !ends_with(model, {"Softmax"}),
                           .confidence = 0,
                           .max_detections = 5,
                           .every_class = true},
                      model.outputs[0].shape[1]);
}

bool is_classifier(const HeadEvidence& model, const Tail& tail) { return model.task && explains(model, tail); }

constexpr Preprocessing kYolo = {};
constexpr Preprocessing kStretched = {Fit::kStretch};

constexpr Head kHeads[] = {
    {"yolov5", "[batch, boxes, 5 + classes]: cx, cy, w, h, objectness, classes", kYolo, read_yolov5, is_yolov5},
    {"yolov7", "as yolov5, where one class scores its objectness; or raw levels", kYolo, read_yolov7, is_yolov7},
    {"yolov7-nms", "[boxes, 7]: picture, x1, y1, x2, y2, class, score", kYolo, read_yolov7_nms, is_yolov7_nms},
    {"efficient-nms", "a count, boxes, scores and classes", kYolo, read_efficient_nms, is_efficient_nms},
    {"yolov8", "[batch, 4 + classes, boxes]: cx, cy, w, h, classes", kYolo, read_yolov8, is_yolov8},
    {"yolov10", "[batch, boxes, 6]: x1, y1, x2, y2, score, class; final", kYolo, read_yolov10, is_yolov10},
    {"deepstream", "[batch, boxes, 6]: x1, y1, x2, y2, score, class; before NMS", kYolo, read_deepstream,
     is_deepstream},
    {"yolox",
     "[batch, boxes, 5 + classes]: an undecoded box, objectness, classes",
     {Fit::kCorner, Range::kBytes, 640, true},
     read_yolox,
     is_yolox},
    {"rtdetr", "cx, cy, w, h from 0 to 1, with classes, a score and a class, or logits apart", kStretched, read_rtdetr,
     is_rtdetr},
    {"detr",
     "logits for a softmax, and cx, cy, w, h from 0 to 1",
     {Fit::kStretch, Range::kImageNet, 800},
     read_detr,
     is_detr},
    {"lists", "\"boxes\" (x1, y1, x2, y2), \"scores\" and \"labels\"", kStretched, read_lists, is_lists},
    {"ssd",
     "TensorFlow's \"num_detections\", \"detection_boxes\" and so on",
     {Fit::kNone, Range::kBytes, kMaxFrameSide},
     read_ssd,
     is_ssd},
    {"classifier", "[batch, classes]", {Fit::kCrop, Range::kImageNet, 224}, read_classifier, is_classifier},
};

}  // namespace

std::span<const Head> all_heads() { return kHeads; }

const Head& head_named(std::string_view name) {
  const Head* head = std::ranges::find(kHeads, name, &Head::name);
  if (head == std::end(kHeads)) fail("this release has no head \"{}\"", name);
  return *head;
}

Tail read_head(const HeadEvidence& model, std::string_view name) {
  std::vector<Tail> chosen;
  std::string fitting;
  std::string all;
  for (const Head& head : kHeads) {
    const std::string line = fmt::format("\n  --head {:<13}  {}", head.name, head.layout);
    all += line;
    Reading tail = head.read(model);
    if (!tail) continue;
    fitting += line;
    tail->head = head.name;
    if (name.empty() ? head.recognises(model, *tail) : head.name == name) chosen.push_back(*tail);
  }
  if (chosen.size() == 1) return chosen.front();
  if (!name.empty()) fail("the outputs ({}) do not fit --head {}. The heads are:{}", model.text(), name, all);
  if (fitting.empty()) fail("the outputs ({}) are not those of a detector that Planish reads:{}", model.text(), all);
  fail(
      "cannot tell what the outputs ({}) mean: models of several kinds have such shapes. Say which this is, and add "
      "--task obb or --keypoints 17x3 if an angle or key points follow the scores:{}",
      model.text(), fitting);
}

}  // namespace planish::vision
