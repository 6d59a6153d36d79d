// The ops around a detector's network. Formats and thresholds are arguments, so an engine can take others without a
// compiler.
#include "cuda/kernels/pipeline.h"

#include "cuda/tactics/family.h"
#include "ir/ops/best_class.h"
#include "ir/ops/letterbox.h"
#include "ir/ops/suppress.h"

namespace planish::cuda {
namespace {

static_assert(2 * sizeof(AxisFitting) == sizeof(Fitting));

template <class Params, class Bind>
Candidate launching(std::string name, const Source& source, const Params& params, LaunchShape shape, Bind bind) {
  return single_launch<Params>(std::move(name), source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = params;
    kernel.shape = shape;
    kernel.bind = [bind](Params& bound, const Launch& launch, const CudaQueue&) { bind(bound, launch); };
  });
}

Candidate letterbox(const Letterbox& op, const Step& step) {
  const int64_t pictures = step.inputs[0].shape()[0];
  LetterboxParams params{.room = step.inputs[0].layout.count() / pictures,
                         .width = op.frame.width,
                         .height = op.frame.height,
                         .tile_columns = Divisor::of(divide_up(op.frame.width, kLetterboxColumns)),
                         .tile_rows = Divisor::of(divide_up(op.frame.height, kLetterboxRows)),
                         .nv12 = op.is_nv12(),
                         .swap = op.bgr != (op.format == PixelFormat::kBgr),
                         .pad = op.pad};
  std::ranges::copy(op.yuv_weights(), params.yuv_weights);
  std::ranges::copy(op.mean, params.mean);
  std::ranges::copy(op.scale, params.scale);
  return launching("letterbox", Source("letterbox.cuh", "Letterbox").type("Output", step.outputs[0].dtype), params,
                   covering(pictures * params.tile_columns.value * params.tile_rows.value, 1, kLetterboxThreads),
                   [](LetterboxParams& bound, const Launch& launch) {
                     bound.pictures = address_of(launch.inputs[0]);
                     bound.fittings = address_of(launch.inputs[1]);
                     bound.result = address_of(launch.outputs[0]);
                   });
}

TableParams table_params(const BoxTable& table, const Layout& layout) {
  return {.picture_stride = layout.strides[0],
          .boxes = static_cast<int>(table.boxes(layout.shape)),
          .box_stride = static_cast<int>(layout.strides[table.transposed ? 2 : 1]),
          .field_stride = static_cast<int>(layout.strides[table.transposed ? 1 : 2]),
          .class_count = static_cast<int>(table.classes),
          .first_extra = static_cast<int>(table.first_extra()),
          .scoring = static_cast<Scoring>(table.scoring),
          .centred = table.centred};
}

void bind_table(TableParams& table, const std::byte* values, std::span<std::byte* const> best) {
  table.values = address_of(values);
  table.scores = address_of(best[0]);
  table.classes = address_of(best[1]);
}

Candidate best_class(const BestClass& op, const Step& step) {
  const TableParams table = table_params(op.table, step.inputs[0].layout);
  const auto total = static_cast<int>(step.outputs[0].layout.count());
  return launching(
      "best_class", Source("boxes.cuh", "BestClass"), BestClassParams{table, Divisor::of(table.boxes), total, op.least},
      covering(total, kBestClassThreads / kLanesPerBox, kBestClassThreads),
      [](BestClassParams& bound, const Launch& launch) { bind_table(bound.table, launch.inputs[0], launch.outputs); });
}

Candidate suppress(const Suppress& op, const Step& step) {
  const SuppressParams params{
      .table = table_params(op.table, step.inputs[0].layout),
      .threshold_count = static_cast<int>(step.inputs.size() > 4 ? step.inputs[4].shape()[0] : 0),
      .confidence = op.confidence,
      .iou = op.iou,
      .capacity = static_cast<int>(op.capacity),
      .candidates = static_cast<int>(op.candidates),
      .extras = static_cast<int>(op.extras),
      .point_size = static_cast<int>(op.point_size),
      .unit = {static_cast<float>(op.unit.width), static_cast<float>(op.unit.height)},
      .every_class = op.every_class,
      .agnostic = op.agnostic};
  return launching("suppress", Source("boxes.cuh", "Suppress").constant("kOriented", op.oriented ? "true" : "false"),
                   params, covering(step.inputs[0].shape()[0], 1, kSuppressThreads, sizeof(SuppressRoom)),
                   [](SuppressParams& bound, const Launch& launch) {
                     bind_table(bound.table, launch.inputs[0], launch.inputs.subspan(1));
                     bound.fittings = address_of(launch.inputs[3]);
                     bound.thresholds = address_of(launch.inputs.back());
                     bound.rows = address_of(launch.outputs[0]);
                     bound.counts = address_of(launch.outputs[1]);
                     bound.numbers = address_of(launch.outputs[2]);
                   });
}

}  // namespace

void add_pipeline(const Request& request, Candidates& found) {
  const Step& step = request.step;
  // Fittings are loaded as vectors.
  const auto is_aligned = [&](int input) { return step.inputs[input].layout.offset % 4 == 0; };
  if (const auto* op = step.op.as<Letterbox>(); op && is_aligned(1)) found.push_back(letterbox(*op, step));
  if (step.inputs[0].dtype != DType::kFloat32 || step.outputs[0].dtype != DType::kFloat32 ||
      step.inputs[0].layout.end() > kMaxIndex)
    return;
  if (const auto* op = step.op.as<BestClass>()) found.push_back(best_class(*op, step));
  if (const auto* op = step.op.as<Suppress>(); op && is_aligned(3)) found.push_back(suppress(*op, step));
}

}  // namespace planish::cuda
