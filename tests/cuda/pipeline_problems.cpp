#include <cmath>

#include "ir/ops/best_class.h"
#include "ir/ops/letterbox.h"
#include "ir/ops/suppress.h"
#include "problems.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

using Scoring = BoxTable::Scoring;

Operand fittings_of(const Framing& framing, const std::vector<Sides>& pictures) {
  const Tensor table({DType::kInt32, {std::ssize(pictures), Fitting::kFields}});
  auto* fitting = reinterpret_cast<Fitting*>(table.data());
  for (const Sides picture : pictures)
    *fitting++ = picture.width > 0 ? framing.place(picture, framing.limit) : Fitting();
  return constant(table);
}

// Shrunk, enlarged, as it is, a sliver, none, odd, and too large for its room.
Step letterbox(PixelFormat format, Fit fit, bool bgr, DType dtype) {
  const Sides frame = {130, 50};
  const std::vector<Sides> pictures = {{200, 160}, {14, 6}, {130, 20}, {2, 900}, {0, 0}, {33, 21}, {900, 900}};
  const Tensor bytes({DType::kUint8, {std::ssize(pictures), int64_t{200} * 160 * 3}});
  uint32_t state = 1;
  for (uint8_t& byte : bytes.as<uint8_t>()) byte = (state = state * 1664525 + 1013904223) >> 24;
  return make_step(Letterbox{format, frame, bgr, {1, 20, 120}, {0.5F, 0.01F, 1}, 114},
                   {constant(bytes), fittings_of({fit, frame}, pictures)},
                   {dense(dtype, {std::ssize(pictures), 3, frame.height, frame.width})});
}

// Boxes that crowd each other in a frame of 64 pixels. Scores have `levels` values, so that many are equal.
Tensor table_for(const Suppress& op, int64_t boxes, float levels) {
  const int64_t fields = op.table.first_extra() + op.extras;
  const Shape shape = op.table.transposed ? Shape{2, fields, boxes} : Shape{2, boxes, fields};
  Tensor table = random_tensor({DType::kFloat32, shape}, boxes);
  int64_t index = 0;
  for (float& value : table.as<float>()) {
    const int64_t field = op.table.transposed ? index / boxes % fields : index % fields;
    const float unit = std::abs(value);
    if (field < 4) {
      value = field < 2 ? 40 * unit : 20 * unit + (op.table.centred ? 10.0F : 40.0F);
    } else if (field < op.table.first_extra()) {
      value = op.table.scoring == Scoring::kListed && field == 5 ? std::floor(5 * value + 4)
                                                                 : std::ceil(unit * levels) / levels;
    }
    if (++index % 997 == 0) value = index % 2 == 0 && field < op.table.first_extra() ? NAN : value;
  }
  return table;
}

void add_boxes(std::vector<Step>& steps, const Suppress& op, int64_t boxes, float levels, bool by_class = false) {
  const Tensor table = table_for(op, boxes, levels);
  const Op best_class = BestClass{op.table, by_class ? 0.1F : op.confidence};
  const std::vector<Tensor> best = best_class.evaluate({&table, 1});
  steps.push_back(make_step(best_class, {constant(table)},
                            {dense(DType::kFloat32, best[0].shape()), dense(DType::kInt32, best[0].shape())}));
  std::vector<Operand> inputs = {constant(table), constant(best[0]), constant(best[1]),
                                 fittings_of({Fit::kLetterbox, {64, 64}}, {{200, 100}, {30, 50}})};
  if (by_class)
    inputs.push_back(constant(Tensor::from_doubles({DType::kFloat32, {2, 2}}, std::array{0.95, 1.0, 0.1, 0.2})));
  steps.push_back(make_step(op, inputs,
                            {dense(DType::kFloat32, {2, op.capacity, Suppress::kFields + op.extras}),
                             dense(DType::kInt32, {2}), dense(DType::kInt32, {2, op.capacity})}));
}

}  // namespace

// No candidates, one round and several, and each way for the rounds to end.
std::vector<Step> pipelines() {
  std::vector<Step> steps = {letterbox(PixelFormat::kRgb, Fit::kLetterbox, false, DType::kFloat32),
                             letterbox(PixelFormat::kBgr, Fit::kCorner, false, DType::kFloat16),
                             letterbox(PixelFormat::kRgb, Fit::kCrop, true, DType::kFloat32),
                             letterbox(PixelFormat::kNv12, Fit::kStretch, false, DType::kFloat32),
                             letterbox(PixelFormat::kNv12Bt709, Fit::kLetterbox, true, DType::kFloat32)};
  constexpr BoxTable kRows = {Scoring::kObjectness, 3};
  constexpr BoxTable kColumns = {.classes = 2, .transposed = true};
  constexpr BoxTable kListed = {.scoring = Scoring::kListed, .centred = false};
  add_boxes(steps, {kRows, 1, 0.45F, 10, 30000}, 1, 8);
  add_boxes(steps, {{Scoring::kObjectness, 91}, 0.25F, 0.45F, 300, 30000}, 333, 1e6);
  add_boxes(steps, {kRows, 0.9F, 0.45F, 300, 30000}, 33000, 1e6);
  add_boxes(steps, {kRows, 0.3F, 0.6F, 300, 30000, true}, 1500, 1e6, true);
  add_boxes(steps, {kColumns, 0, 0.7F, 2000, 2500, true, true}, 3000, 1);
  add_boxes(steps, {kColumns, 0.5F, 0.5F, 33, 30000, false, false, false, 6, 3}, 1024, 4);
  add_boxes(steps, {kColumns, 0.1F, 0.8F, 900, 30000, false, false, true, 1}, 1300, 1e6);
  add_boxes(steps, {kColumns, 0.5F, 0.7F, 300, 30000, true, true, true, 1}, 100, 16);
  add_boxes(steps, {kListed, 0.25F, 1, 1500, 30000, false, false, false, 2, 0, {2, 3}}, 2000, 16);
  add_boxes(steps, {kListed, 0.25F, 0.7F, 300, 30000}, 700, 1e6, true);
  return steps;
}

}  // namespace planish::testing
