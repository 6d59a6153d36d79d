#include "import/onnx/ops/heads.h"

#include <algorithm>

#include "base/math.h"

namespace planish::onnx {
namespace {

using Scoring = BoxTable::Scoring;

constexpr BoxTable kListedCorners = {.scoring = Scoring::kListed, .centred = false};

Wire output(const HeadOutputs& head, size_t index) {
  if (index >= head.outputs.size()) fail("the head {} reads more than {} outputs", head.tail.head, head.outputs.size());
  return head.outputs[index];
}

Wire table_of(const HeadOutputs& head) { return output(head, 0).of_rank(3, "the table of boxes"); }
Wire from(Wire rows, int64_t field) { return rows.slice(-1, field, rows.extent(-1) - field); }
Wire floats(OnnxNode& n, const Shape& shape, const std::vector<double>& values) {
  return n.table(Tensor::from_doubles({DType::kFloat32, shape}, values));
}

// Boxes, scores and classes from separate outputs. Rows past `counts` do not count.
Wire listed(const HeadOutputs& head, Wire boxes, Wire scores, Wire classes, std::optional<Wire> counts = {}) {
  const Shape column = {head.batch, scores.count() / std::max<int64_t>(head.batch, 1), 1};
  scores = scores.reshape(column);
  if (counts) {
    const Wire used = head.node.iota(column[1], DType::kFloat32).unsqueeze(1) < counts->reshape({head.batch, 1, 1});
    scores = select(used, scores, scores.filled({}, 0));
  }
  return concat({boxes.reshape({column[0], column[1], 4}), scores, classes.reshape(column)}, 2);
}

DecodedHead yolov5(const HeadOutputs& head) { return {table_of(head), {Scoring::kObjectness, head.tail.classes}}; }

// From the logits [B,anchors,rows,columns,fields] of each level.
Wire decode_anchors(const HeadOutputs& head) {
  Wires levels;
  auto anchor = head.tail.anchors.begin();
  for (const Wire logits : head.outputs) {
    const Shape shape = logits.of_rank(5, "a level").shape();
    if (head.tail.anchors.end() - anchor < 2 * shape[1]) fail("there are too few anchors");
    const double stride = static_cast<double>(head.frame.height) / static_cast<double>(shape[2]);
    const Wire cells = head.node.table({DType::kFloat32, {shape[2], shape[3], 2}}, [&](int64_t i) {
      const int64_t cell = i % 2 == 0 ? i / 2 % shape[3] : i / 2 / shape[3];
      return static_cast<double>(cell) - 0.5;
    });
    const Wire sizes = floats(head.node, {shape[1], 1, 1, 2}, {anchor, anchor + 2 * shape[1]});
    anchor += 2 * shape[1];
    const auto doubled = [&](int64_t field) { return logits.slice(4, field, 2).call(Fn::kSigmoid) * 2; };
    const Wire growth = doubled(2);
    const Wire fields = concat({(doubled(0) + cells) * head.node.number(stride, DType::kFloat32),
                                growth * growth * sizes, from(logits, 4).call(Fn::kSigmoid)},
                               4);
    levels.push_back(fields.reshape({shape[0], shape[1] * shape[2] * shape[3], shape[4]}));
  }
  return concat(levels, 1);
}

// With one class, the objectness is the score.
DecodedHead yolov7(const HeadOutputs& head) {
  return {output(head, 0).rank() == 5 ? decode_anchors(head) : table_of(head),
          {head.tail.classes == 1 ? Scoring::kClasses : Scoring::kObjectness, head.tail.classes}};
}

DecodedHead yolov7_nms(const HeadOutputs& head) {
  const Wire rows = output(head, 0).of_rank(2, "the list of boxes");
  const Wire own = call(Fn::kEqual, rows.pick(1, 0), head.node.iota(head.batch, DType::kFloat32).unsqueeze(1));
  const auto for_each_picture = [&](Wire x) { return x.broadcast(joined({head.batch}, x.shape())); };
  return {listed(head, for_each_picture(rows.slice(1, 1, 4)), select(own, rows.pick(1, 6), rows.filled({}, 0)),
                 for_each_picture(rows.pick(1, 5))),
          kListedCorners, true};
}

DecodedHead efficient_nms(const HeadOutputs& head) {
  return {listed(head, output(head, 1), output(head, 2), output(head, 3), output(head, 0)), kListedCorners, true};
}

DecodedHead yolov8(const HeadOutputs& head) {
  return {table_of(head), {.scoring = Scoring::kClasses, .classes = head.tail.classes, .transposed = true}};
}

DecodedHead yolov10(const HeadOutputs& head) {
  return {table_of(head), {.scoring = Scoring::kListed, .centred = head.tail.oriented}, true};
}

DecodedHead deepstream(const HeadOutputs& head) { return {table_of(head), kListedCorners}; }

DecodedHead yolox(const HeadOutputs& head) {
  const Wire rows = table_of(head);
  const int64_t boxes = table_size(rows.extent(1));
  std::vector<double> cells;  // Column, row and stride.
  for (int64_t stride = 8; std::ssize(cells) < 3 * boxes && stride <= kMaxFrameSide; stride *= 2)
    for (int64_t y = 0; y < ceil_div(head.frame.height, stride); ++y)
      for (int64_t x = 0; x < ceil_div(head.frame.width, stride); ++x)
        for (const int64_t value : {x, y, stride}) cells.push_back(static_cast<double>(value));
  if (std::ssize(cells) != 3 * boxes)
    fail("YOLOX has a box for each cell at strides 8, 16, 32 and so on, which for {}x{} pixels is not {}",
         head.frame.width, head.frame.height, boxes);
  const Wire grid = floats(head.node, {boxes, 3}, cells);
  const Wire strides = grid.slice(1, 2, 1);
  return {concat({(rows.slice(2, 0, 2) + grid.slice(1, 0, 2)) * strides, rows.slice(2, 2, 2).call(Fn::kExp) * strides,
                  from(rows, 4)},
                 2),
          {Scoring::kObjectness, head.tail.classes}};
}

DecodedHead rtdetr(const HeadOutputs& head) {
  const Wire values =
      head.outputs.size() == 1 ? table_of(head) : concat({output(head, 1), table_of(head).call(Fn::kSigmoid)}, 2);
  return {values, {head.tail.classes > 0 ? Scoring::kClasses : Scoring::kListed, head.tail.classes}, true, true};
}

// The last class, "no object", is past those that are read.
DecodedHead detr(const HeadOutputs& head) {
  return {concat({output(head, 1), table_of(head).softmax(2)}, 2), {Scoring::kClasses, head.tail.classes}, true, true};
}

DecodedHead lists(const HeadOutputs& head) {
  return {listed(head, output(head, 0), output(head, 1), output(head, 2)), kListedCorners, true};
}

DecodedHead ssd(const HeadOutputs& head) {
  const Wire boxes = output(head, 1);
  const Wire x_first = boxes.reshape({boxes.count() / 2, 2}).flip(1);
  return {listed(head, x_first, output(head, 2), output(head, 3), output(head, 0)), kListedCorners, true, true};
}

// One box, the whole frame.
DecodedHead classifier(const HeadOutputs& head) {
  const Wire scores = output(head, 0).reshape({head.batch, 1, head.tail.classes});
  const Wire box = floats(head.node, {4}, {0, 0, 1, 1}).broadcast({head.batch, 1, 4});
  return {concat({box, head.tail.logits ? scores.softmax(2) : scores}, 2),
          {Scoring::kClasses, head.tail.classes, false},
          true,
          true};
}

constexpr std::pair<std::string_view, DecodedHead (*)(const HeadOutputs&)> kDecodings[] = {
    {"yolov5", yolov5},        {"yolov7", yolov7},   {"yolov7-nms", yolov7_nms}, {"efficient-nms", efficient_nms},
    {"yolov8", yolov8},        {"yolov10", yolov10}, {"deepstream", deepstream}, {"yolox", yolox},
    {"rtdetr", rtdetr},        {"detr", detr},       {"lists", lists},           {"ssd", ssd},
    {"classifier", classifier}};

}  // namespace

DecodedHead decode_head(const HeadOutputs& head) {
  for (const auto& [name, decode] : kDecodings)
    if (name == head.tail.head) return decode(head);
  fail("this release has no head \"{}\"", head.tail.head);
}

}  // namespace planish::onnx
