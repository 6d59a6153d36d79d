// A detector's decoding and NMS as ONNX nodes, for other runtimes. An engine has faster ones: import/onnx/pipeline.h.
#include <algorithm>

#include "base/math.h"
#include "base/python_literal.h"
#include "edit/builder.h"
#include "edit/facts.h"
#include "edit/surgery.h"
#include "edit/trial.h"
#include "vision/recipe.h"

namespace planish::edit {
namespace {

constexpr int64_t kOpset = 11;

class Head : public Builder {
 public:
  Head(Model& model, const vision::Recipe& recipe)
      : Builder(model.graph, "nms"),
        facts_(Facts::of_all(model)),
        tail_(recipe.tail),
        image_(recipe.input.front.image) {
    if (tail_.head == "yolov8") {
      const std::string rows = op("Transpose", {source(0)}, {{"perm", Shape{0, 2, 1}}});
      boxes_ = fields(rows, 0, 4);
      scores_ = fields(rows, 4, tail_.classes);
    } else {
      const bool raw = facts_[tail_.sources.at(0)].rank() == 5 || !tail_.anchors.empty();
      const std::string rows = tail_.head == "yolox" ? decode_cells() : raw ? decode_anchors() : source(0);
      boxes_ = fields(rows, 0, 4);
      scores_ = fields(rows, 4, 1);
      // YOLOv7 does not train the score of a single class.
      if (tail_.head != "yolov7" || tail_.classes > 1) scores_ = op("Mul", {scores_, fields(rows, 5, tail_.classes)});
    }
    const std::string centres = fields(boxes_, 0, 2), halves = op("Mul", {fields(boxes_, 2, 2), real(0.5)});
    boxes_ = concat({op("Sub", {centres, halves}), op("Add", {centres, halves})}, 2);
  }

  // Rows of picture, x1, y1, x2, y2, class and score. Each class is moved to a place of its own, so that one NMS
  // serves them all, and sorts and counts a picture's boxes together.
  std::vector<ValueInfo> suppress() {
    const Names best = add("TopK", {scores_, list({1})}, {}, 2).outputs;
    const std::string classes = to_float(best[1]), confidence = real(tail_.confidence);
    std::string apart = boxes_;
    if (!tail_.agnostic) {
      const std::string passing = op("Where", {op("Greater", {best[0], confidence}), boxes_, real(0)});
      const std::string span = op("Sub", {op("ReduceMax", {passing}), op("ReduceMin", {passing})});
      apart = op("Add", {boxes_, op("Mul", {classes, op("Add", {span, real(1)})})});
    }
    const std::string kept = op("NonMaxSuppression", {apart, op("Transpose", {best[0]}, {{"perm", Shape{0, 2, 1}}}),
                                                      list({tail_.max_detections}), real(tail_.iou), confidence});
    const std::string places = op("Gather", {kept, list({0, 2})}, {{"axis", int64_t{1}}});
    const std::string rows = op("GatherND", {concat({boxes_, classes, best[0]}, 2), places});
    Node& last = add("Concat", {to_float(fields(kept, 0, 1)), rows}, {{"axis", int64_t{1}}}, 1);
    last.outputs = {fresh("detections")};
    return {{last.outputs[0], DType::kFloat32, {{{-1, "detections"}, {7}}}}};
  }

  std::vector<ValueInfo> suppress_with_plugin(const onnx::Dimension& batch) {
    const onnx::Dimension most = {tail_.max_detections};
    std::vector<ValueInfo> outputs = {{fresh("num_dets"), DType::kInt32, {{batch, {1}}}},
                                      {fresh("det_boxes"), DType::kFloat32, {{batch, most, {4}}}},
                                      {fresh("det_scores"), DType::kFloat32, {{batch, most}}},
                                      {fresh("det_classes"), DType::kInt32, {{batch, most}}}};
    Node& node = add("EfficientNMS_TRT", {boxes_, scores_},
                     {{"plugin_version", std::string("1")},
                      {"background_class", int64_t{-1}},
                      {"box_coding", int64_t{0}},
                      {"score_activation", int64_t{0}},
                      {"score_threshold", tail_.confidence},
                      {"iou_threshold", tail_.iou},
                      {"max_output_boxes", most.extent}},
                     outputs.size());
    if (tail_.agnostic) node.attributes["class_agnostic"] = int64_t{1};
    node.domain = "TRT";
    std::ranges::transform(outputs, node.outputs.begin(), &ValueInfo::name);
    return outputs;
  }

 private:
  std::string op(const std::string& type, Names inputs, Attributes attributes = {}) {
    return (*this)(type, std::move(inputs), std::move(attributes));
  }
  std::string real(double value) { return reals({}, {value}); }
  std::string concat(Names parts, int64_t axis) { return op("Concat", std::move(parts), {{"axis", axis}}); }
  std::string to_float(const std::string& x) {
    return op("Cast", {x}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  }
  std::string fields(const std::string& rows, int64_t first, int64_t count) {
    return op("Slice", {rows, list({first}), list({first + count}), list({-1})});
  }
  std::string source(size_t index) {
    const std::string& name = tail_.sources.at(index);
    return facts_[name].dtype == DType::kFloat32 ? name : to_float(name);
  }

  // Less the batch.
  Shape fixed_shape(const std::string& tensor) const {
    const std::optional<Extents>& shape = facts_[tensor].shape;
    const std::optional<Shape> numbers = shape ? numbers_of({shape->begin() + 1, shape->end()}) : std::nullopt;
    if (!numbers) fail("the grid of a {} head depends on the picture's size: fix that with --shape", tail_.head);
    return *numbers;
  }
  std::pair<int64_t, int64_t> height_and_width() const {
    const Shape shape = fixed_shape(image_);
    return tail_.channels_last ? std::pair(shape.at(0), shape.at(1)) : std::pair(shape.at(1), shape.at(2));
  }

  static void add_cells(int64_t rows, int64_t columns, double shift, std::vector<double>& cells) {
    for (int64_t y = 0; y < rows; ++y)
      for (int64_t x = 0; x < columns; ++x)
        cells.insert(cells.end(), {static_cast<double>(x) + shift, static_cast<double>(y) + shift});
  }

  std::string decode_anchors() {
    Names levels;
    auto anchor = tail_.anchors.begin();
    for (size_t i = 0; i < tail_.sources.size(); ++i) {
      const Shape shape = fixed_shape(tail_.sources[i]);  // Anchors, rows, columns and fields.
      if (shape.size() != 4 || tail_.anchors.end() - anchor < 2 * shape[0]) fail("--anchors does not suit the outputs");
      std::vector<double> cells;
      add_cells(shape[1], shape[2], -0.5, cells);
      const double stride = static_cast<double>(height_and_width().first) / static_cast<double>(shape[1]);
      const std::string all = op("Sigmoid", {source(i)}), doubled = op("Mul", {fields(all, 0, 4), real(2)});
      const std::string centres = op("Add", {fields(doubled, 0, 2), reals({shape[1], shape[2], 2}, cells)});
      const std::string growth = fields(doubled, 2, 2),
                        sizes = reals({shape[0], 1, 1, 2}, {anchor, anchor + 2 * shape[0]});
      anchor += 2 * shape[0];
      const Names parts = {op("Mul", {centres, real(stride)}), op("Mul", {op("Mul", {growth, growth}), sizes}),
                           fields(all, 4, shape[3] - 4)};
      levels.push_back(op("Reshape", {concat(parts, 4), list({0, shape[0] * shape[1] * shape[2], shape[3]})}));
    }
    return concat(levels, 1);
  }

  std::string decode_cells() {
    const auto [height, width] = height_and_width();
    const int64_t boxes = fixed_shape(tail_.sources[0]).at(0);
    std::vector<double> cells, steps;
    for (int64_t stride = 8; std::ssize(steps) < boxes && stride <= kMaxFrameSide; stride *= 2) {
      add_cells(ceil_div(height, stride), ceil_div(width, stride), 0, cells);
      steps.resize(cells.size() / 2, static_cast<double>(stride));
    }
    if (std::ssize(steps) != boxes) fail("{} boxes are not those of YOLOX at {}x{} pixels", boxes, width, height);
    const std::string rows = source(0), strides = reals({boxes, 1}, steps);
    return concat({op("Mul", {op("Add", {fields(rows, 0, 2), reals({boxes, 2}, cells)}), strides}),
                   op("Mul", {op("Exp", {fields(rows, 2, 2)}), strides}), fields(rows, 4, 1 + tail_.classes)},
                  2);
  }

  const Facts facts_;
  const onnx::Tail& tail_;
  std::string image_;
  std::string boxes_;   // [batch, boxes, 4]
  std::string scores_;  // [batch, boxes, classes]
};

}  // namespace

void append_nms(Model& model, const vision::DetectOptions& options, bool efficient) {
  const vision::Recipe recipe({as_read(model)}, options);
  const onnx::Tail& tail = recipe.tail;
  if (recipe.had_tail) fail("the model has its NMS already");
  if (!is_among(tail.head, "yolov5 yolov7 yolov8 yolox") || recipe.task() != vision::Task::kDetect)
    fail(
        "--nms writes the plain boxes of a yolov5, yolov7, yolov8 or yolox head, and this is a {} head{}. "
        "`planish build --nms` takes any",
        tail.head, recipe.task() == vision::Task::kDetect ? "" : " with more than boxes");
  if (!tail.class_confidence.empty() || !tail.class_iou.empty() || (tail.every_class && !efficient) ||
      options.max_candidates)
    fail("--class-conf, --class-iou, --every-class and --max-candidates work only with `planish build --nms`");
  if (model.opsets[""] < kOpset) fail("--nms needs a model of opset {} or later: export it again", kOpset);

  Head head(model, recipe);
  const onnx::Front& front = recipe.input.front;
  const auto& image = model.graph.inputs[input_named(model, front.image)].shape;
  model.graph.outputs =
      efficient ? head.suppress_with_plugin(image ? image->front() : onnx::Dimension()) : head.suppress();
  if (efficient) model.opsets.emplace("TRT", 1);

  // The new head no longer shows the family, and with it how pictures are prepared.
  vision::store_preprocessing({.fit = front.framing.fit,
                               .pad = front.pad,
                               .colour = front.colour,
                               .mean = {front.mean.begin(), front.mean.end()},
                               .scale = {front.scale.begin(), front.scale.end()}},
                              model.metadata);
  model.metadata["planish.head"] = efficient ? "efficient-nms" : "yolov7-nms";
  model.metadata["planish.conf"] = fmt::format("{}", tail.confidence);
  if (!options.names.empty() || !options.names_file.empty() || !model.metadata.contains("names"))
    model.metadata["names"] =
        python_list_literal(std::vector<std::string_view>(recipe.names.begin(), recipe.names.end()));
}

}  // namespace planish::edit
