// Non-maximum suppression: ONNX's own, and TensorRT's plugins, whose results have a fixed size.
#include <algorithm>

#include "import/onnx/ops/index.h"
#include "import/onnx/registry.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/top_k.h"

namespace planish::onnx {
namespace {

constexpr int64_t kEfficientNmsCandidates = 5000;

Wire as_float(Wire x) { return x.cast(DType::kFloat32); }
Wire first_pair(Wire boxes) { return boxes.slice(-1, 0, 2); }
Wire second_pair(Wire boxes) { return boxes.slice(-1, 2, 2); }

Wire corners_from(Wire centres, Wire sizes) {
  const Wire halves = sizes * 0.5;
  return concat({centres - halves, centres + halves}, -1);
}

// For a table [B,N,...] and indices [B,K]: the rows [B,K,...]. An index of -1 gives the first.
Wire rows_of(OnnxNode& n, Wire table, Wire indices) {
  const Wire starts = (n.iota(table.extent(0)) * n.index(table.extent(1))).unsqueeze(1);
  const Wire rows = map({indices, starts}, [](Terms t) { return maximum(t[0], 0) + t[1]; });
  return table.flatten(2).gather(0, rows).reshape(joined(indices.shape(), table.extents(2, table.rank())));
}

void non_max_suppression(OnnxNode& n) {
  Wire boxes = as_float(n.input(0));
  if (n.flag("center_point_box")) boxes = corners_from(first_pair(boxes), second_pair(boxes));
  const auto threshold = [&](int index, double fallback) {
    return n.has_input(index) ? as_float(n.input(index).scalar()) : boxes.filled({}, fallback);
  };
  const int64_t capacity = std::clamp<int64_t>(n.has_input(2) ? n.known_int(2) : 0, 0, boxes.extent(1));
  const Wires kept = add_node(Nms{capacity}, {boxes, as_float(n.input(1)), threshold(4, -INFINITY), threshold(3, 0)});
  const Wire indices = kept[0].flatten();

  // Rows of image, class and box, those in use first.
  Wire rows = map({indices}, [](Terms t) { return maximum(t[0], 0); }).unsqueeze(1).pad(1, 2, 0);
  Wire count = kept[1];
  if (count.count() != 1) {
    const Wires used = add_node(NonZero{}, {n.index(-1) < indices});
    const Wire group = used[0] / n.index(capacity);
    const Wire classes = n.index(count.extent(1));
    rows = stack({group / classes, call(Fn::kRem, group, classes), indices.gather(0, used[0])}, 1);
    count = used[1];
  }
  n.set(rows);
  n.pad_outputs({0, count.scalar()});
}

// The inputs of a plugin: scores [B,N,C], in which the background never passes, and boxes [B,N,1 or C,4].
struct Candidates {
  Wire boxes;
  Wire scores;
};

Candidates plugin_candidates(OnnxNode& n, int64_t background) {
  Wire scores = as_float(n.input(1).of_rank(3, "the scores"));
  const Wire boxes = as_float(n.input(0).rank() == 3 ? n.input(0).unsqueeze(2) : n.input(0));
  if (scores.extent(1) == 0 || scores.extent(2) == 0) fail("it needs at least one box and one class");
  boxes.of_shape({scores.extent(0), scores.extent(1), boxes.extent(2) == 1 ? 1 : scores.extent(2), 4}, "the boxes");
  if (background >= 0)
    scores =
        select(call(Fn::kEqual, n.iota(scores.extent(2)), n.index(background)), scores.filled({}, -INFINITY), scores);
  return {boxes, scores};
}

// Sets the four outputs of a plugin, with fixed values in the rows [B,K] that are not `used`.
void set_detections(OnnxNode& n, Wire used, Wire boxes, Wire scores, Wire classes, double no_class) {
  const DType dtype = n.input(0).dtype();
  const Wire count = used.cast(DType::kInt32).reduce(Reduce::Kind::kSum, {1});
  n.set(0, n.op_type() == "BatchedNMS_TRT" ? count.flatten() : count);
  n.set(1, select(used.unsqueeze(2), boxes, boxes.filled({}, 0)).cast(dtype));
  n.set(2, select(used, scores, scores.filled({}, 0)).cast(dtype));
  n.set(3, select(used, classes, classes.filled({}, no_class)));
}

Wire decoded(Wire boxes, std::optional<Wire> anchors, bool centred) {
  if (!centred) return anchors ? boxes + *anchors : boxes;
  if (!anchors) return corners_from(first_pair(boxes), second_pair(boxes));
  return corners_from(first_pair(boxes) * second_pair(*anchors) + first_pair(*anchors),
                      second_pair(boxes).call(Fn::kExp) * second_pair(*anchors));
}

void efficient_nms(OnnxNode& n) {
  const Candidates all = plugin_candidates(n, n.integer("background_class", -1));
  const Shape shape = all.scores.shape();
  const Wires best = add_node(TopK{std::min(shape[1] * shape[2], kEfficientNmsCandidates)}, {all.scores.flatten(1)});
  const Wire places = best[1] / n.index(shape[2]);
  const Wire classes = call(Fn::kRem, best[1], n.index(shape[2]));
  std::optional<Wire> anchors = n.optional_input(2);
  if (anchors) anchors = rows_of(n, as_float(*anchors).broadcast({shape[0], shape[1], 4}), places);
  const Wire table = all.boxes.reshape({shape[0], shape[1] * all.boxes.extent(2), 4});
  const Wire boxes =
      decoded(rows_of(n, table, all.boxes.extent(2) == 1 ? places : best[1]), anchors, n.flag("box_coding"));

  const bool logits = n.flag("score_activation");
  double least = n.real("score_threshold");
  if (logits) least = least <= 0 ? -INFINITY : std::log(least / (1 - least));
  least = std::max<double>(least, std::numeric_limits<float>::lowest());  // Above the background.
  Wires inputs = {boxes, best[0].unsqueeze(1), boxes.filled({}, least), boxes.filled({}, n.real("iou_threshold"))};
  if (!n.flag("class_agnostic")) inputs.push_back(classes);
  const Wire kept =
      add(Nms{.capacity = table_size(n.integer("max_output_boxes")), .inclusive = true}, inputs).pick(1, 0);
  const Wire scores = rows_of(n, best[0], kept);
  set_detections(n, n.index(-1) < kept, rows_of(n, boxes, kept), logits ? scores.call(Fn::kSigmoid) : scores,
                 rows_of(n, classes, kept).cast(DType::kInt32), 0);
}

void batched_nms(OnnxNode& n) {
  const Candidates all = plugin_candidates(n, n.integer("backgroundLabelId", -1));
  const Shape shape = all.scores.shape();
  const int64_t groups = shape[0] * shape[2];
  const int64_t keep = table_size(n.integer("keepTopK"));
  if (keep == 0 || n.integer("topK") < 1) fail("topK and keepTopK must be positive");

  // Each class of each image by itself.
  const Wires best = add_node(TopK{std::min(n.integer("topK"), shape[1])}, {all.scores.move_axis(2, 1).flatten(2)});
  const Wire table = all.boxes.move_axis(2, 1).broadcast({shape[0], shape[2], shape[1], 4});
  const Wire boxes = rows_of(n, table.reshape({groups, shape[1], 4}), best[1]);
  const float margin = n.flag("isNormalized", true) ? 0 : 1;
  const Nms op{.capacity = keep, .box_margin = margin, .overlap_margin = n.flag("caffeSemantics", true) ? margin : 0};
  const Wire kept = add(op, {boxes, best[0].unsqueeze(1), boxes.filled({}, n.real("scoreThreshold")),
                             boxes.filled({}, n.real("iouThreshold"))})
                        .pick(1, 0);

  // Then the best of each image.
  const Wire nothing = boxes.filled({}, -INFINITY);
  const Wire scores = select(n.index(-1) < kept, rows_of(n, best[0], kept), nothing);
  const Wires merged = add_node(TopK{keep}, {scores.reshape({shape[0], shape[2] * keep})});
  Wire found = rows_of(n, rows_of(n, boxes, kept).reshape({shape[0], shape[2] * keep, 4}), merged[1]);
  if (n.flag("clipBoxes", true)) found = map({found}, [](Terms t) { return minimum(maximum(t[0], 0), 1); });
  set_detections(n, nothing < merged[0], found, merged[0], (merged[1] / n.index(keep)).cast(n.input(0).dtype()), -1);
}

}  // namespace

Operators detection_operators() {
  return {
      {"NonMaxSuppression", {non_max_suppression, inputs_at(2)}},
      {"*.EfficientNMS_TRT",
       {efficient_nms},
       "It looks at the best 5000 pairs of box and class. Unused rows are zero."},
      {"*.BatchedNMS_TRT", {batched_nms}},
      {"*.BatchedNMSDynamic_TRT", {batched_nms}},
  };
}

}  // namespace planish::onnx
