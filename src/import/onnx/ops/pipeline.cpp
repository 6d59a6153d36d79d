// Planish's own nodes around a detector's network; import/onnx/pipeline.h says what they take and give.
#include <algorithm>

#include "import/onnx/ops/heads.h"
#include "import/onnx/registry.h"
#include "ir/ops/best_class.h"
#include "ir/ops/suppress.h"

namespace planish::onnx {
namespace {

Sides sides_of(int64_t width, int64_t height, int64_t most) {
  if (std::min(width, height) < 1 || std::max(width, height) > most)
    fail("a frame of {}x{} pixels is outside the limit of 1 to {} a side", width, height, most);
  return {static_cast<int>(width), static_cast<int>(height)};
}

Wire for_each_picture(OnnxNode& n, int64_t batch, const Fitting& fitting) {
  const Tensor table({DType::kInt32, {table_size(batch), Fitting::kFields}});
  std::fill_n(reinterpret_cast<Fitting*>(table.data()), batch, fitting);
  return n.table(table);
}

Sides picture_in(Wire frames, bool nv12) {
  constexpr int64_t kLongest = 1 << 24;
  if (!nv12) {
    if (frames.rank() != 4 || frames.extent(3) != 3) fail("the frames must be uint8[batch,height,width,3]");
    return sides_of(frames.extent(2), frames.extent(1), kLongest);
  }
  if (frames.rank() != 3 || frames.extent(1) % 3 != 0 || frames.extent(2) % 2 != 0)
    fail("NV12 frames must be uint8[batch,height*3/2,width], with an even height and width");
  return sides_of(frames.extent(2), frames.extent(1) / 3 * 2, kLongest);
}

void frames(OnnxNode& n) {
  const Front front = Front::of(n.source());
  const Wire pictures = n.input(0);
  const int64_t batch = pictures.extent(0);
  const bool gray = front.colour == Colour::kGray;
  Letterbox op{.format = front.format, .bgr = front.colour == Colour::kBgr, .pad = front.pad};
  if (!gray) std::tie(op.mean, op.scale) = std::tie(front.mean, front.scale);
  std::optional<Wire> fittings = n.optional_input(1);
  if (fittings) {
    op.frame = sides_of(pictures.extent(2), pictures.extent(1), kMaxFrameSide);
  } else {
    const Sides picture = picture_in(pictures, op.is_nv12());
    op.frame = front.framing.frame_for(picture);
    fittings = for_each_picture(n, batch, front.framing.place(picture, op.frame));
  }

  Wire image = add(op, {pictures, *fittings});
  if (gray)
    image = map({image.slice(1, 0, 1), image.slice(1, 1, 1), image.slice(1, 2, 1)}, [&](Terms rgb) {
      return (rgb[0] * 0.299 + rgb[1] * 0.587 + rgb[2] * 0.114 - front.mean[0]) * front.scale[0];
    });
  n.set(0, (front.channels_last ? image.move_axis(1, 3) : image).cast(front.dtype));
  n.set(1, *fittings);
  n.set(2,
        n.table({DType::kInt64, {batch, 2}}, [&](int64_t i) { return i % 2 == 0 ? op.frame.width : op.frame.height; }));
}

void detections(OnnxNode& n) {
  const Tail tail = Tail::of(n.source());
  const Wire image = n.input(0).of_rank(4, "the image");
  const int width_axis = tail.channels_last ? 2 : 3;
  const Sides frame = sides_of(image.extent(width_axis), image.extent(width_axis - 1), kMaxFrameSide);
  HeadOutputs head{n, tail, {}, image.extent(0), frame};
  for (int i = 2; i < n.input_count(); ++i) head.outputs.push_back(n.input(i).cast(DType::kFloat32));
  if (tail.masks) {
    const Wire prototypes = head.outputs.back().of_rank(4, "the prototypes");
    if (prototypes.extent(2) == 0 || prototypes.extent(3) == 0) fail("the prototypes are empty");
    n.set(2, prototypes.of_shape(joined({head.batch, tail.extras}, prototypes.extents(2, 4)), "the prototypes"));
    head.outputs.pop_back();
  }

  const DecodedHead decoded = decode_head(head);
  const Suppress op{.table = decoded.table,
                    .confidence = tail.confidence,
                    .iou = decoded.is_final ? 1 : tail.iou,
                    .capacity = tail.max_detections,
                    .candidates = tail.max_candidates,
                    .every_class = tail.every_class && decoded.table.scoring != BoxTable::Scoring::kListed,
                    .agnostic = tail.agnostic,
                    .oriented = tail.oriented,
                    .extras = tail.extras,
                    .point_size = tail.point_size,
                    .unit = decoded.normalised ? frame : Sides{1, 1}};
  float least = op.confidence;
  std::vector<double> by_class;
  for (size_t c = 0; c < std::max(tail.class_confidence.size(), tail.class_iou.size()); ++c) {
    const auto own = [&](const std::vector<float>& all, float usual) {
      return c < all.size() && all[c] >= 0 ? all[c] : usual;
    };
    least = std::min(least, own(tail.class_confidence, op.confidence));
    by_class.insert(by_class.end(),
                    {own(tail.class_confidence, op.confidence), decoded.is_final ? 1 : own(tail.class_iou, op.iou)});
  }

  const Wires best = add_node(BestClass{op.table, least}, {decoded.values});
  const Fitting unchanged = Framing{Fit::kStretch, frame}.place(frame, frame);
  Wires inputs = {decoded.values, best[0], best[1],
                  n.has_input(1) ? n.input(1) : for_each_picture(n, head.batch, unchanged)};
  if (!by_class.empty())
    inputs.push_back(n.table(Tensor::from_doubles({DType::kFloat32, {std::ssize(by_class) / 2, 2}}, by_class)));
  const Wires found = add_node(op, inputs);
  n.set(0, found[0]);
  n.set(1, found[1]);
}

}  // namespace

Operators pipeline_operators() {
  return {{"planish.Frames", {frames}, "`build --frames` adds it."},
          {"planish.Detections", {detections}, "`build --nms` adds it."}};
}

}  // namespace planish::onnx
