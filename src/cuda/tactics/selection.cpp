#include "cuda/kernels/selection.h"

#include "cuda/tactics/family.h"
#include "ir/ops/cumulate.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/top_k.h"

namespace planish::cuda {
namespace {

void add_lines(std::string name, const Source& source, SelectionParams params, int64_t lines, int64_t shared_bytes,
               Candidates& found) {
  found.push_back(single_launch<SelectionParams>(std::move(name), source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = params;
    kernel.shape = covering(lines, 1, kSelectionThreads, shared_bytes);
    kernel.bind = [](SelectionParams& bound, const Launch& launch, const CudaQueue&) {
      std::transform(launch.inputs.begin(), launch.inputs.end(), bound.inputs, address_of);
      std::transform(launch.outputs.begin(), launch.outputs.end(), bound.outputs, address_of);
    };
  }));
}

}  // namespace

void add_selection(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const Operand& input = step.inputs[0];
  const int64_t count = input.layout.count();
  const auto source = [&](std::string_view kernel) {
    return Source("selection.cuh", kernel).type("Input", input.dtype).type("Output", step.outputs[0].dtype);
  };
  constexpr int64_t kThreads = kSelectionThreads;

  if (const auto* cumulate = step.op.as<Cumulate>()) {
    const auto extent = static_cast<int>(input.shape()[cumulate->axis]);
    const auto stride = static_cast<int>(dense_strides(input.shape())[cumulate->axis]);
    const DType sum = is_float(input.dtype) ? sum_type(input.dtype) : DType::kUint64;  // Which wraps.
    add_lines("cumulate", source("Cumulate").type("Sum", sum),
              {.extent = extent, .stride = stride, .flag = cumulate->product}, count / extent, kThreads * size_of(sum),
              found);
  } else if (step.op.as<NonZero>()) {
    add_lines("non_zero", source("NonZero"), {.extent = static_cast<int>(input.shape().back())},
              step.outputs[1].layout.count(), 4 * kThreads, found);
  } else if (const auto* top = step.op.as<TopK>()) {
    const auto extent = static_cast<int>(input.shape().back());
    const SelectionParams params{.extent = extent, .kept = static_cast<int>(top->k), .flag = top->largest};
    if (top->k <= kMostTopK)
      add_lines("top_k", source("TopK"), params, count / extent, 12 * top->k + 4 * (kThreads + kRadixBins), found);
    if (extent <= kMostRanked)
      add_lines("top_k_by_rank", source("TopKByRank"), params, count / extent * ceil_div(extent, 32), 4 * kThreads,
                found);
  } else if (const auto* nms = step.op.as<Nms>()) {
    const Shape& scores = step.inputs[1].shape();
    if (scores[2] > kMostNmsBoxes || step.inputs[2].dtype != DType::kFloat32 || step.inputs[3].dtype != DType::kFloat32)
      return;
    const SelectionParams params{.extent = static_cast<int>(scores[2]),
                                 .kept = static_cast<int>(nms->capacity),
                                 .classes = static_cast<int>(scores[1]),
                                 .flag = nms->inclusive,
                                 .box_margin = nms->box_margin,
                                 .overlap_margin = nms->overlap_margin};
    add_lines("nms", Source("selection.cuh", "Nms").type("Boxes", input.dtype).type("Scores", step.inputs[1].dtype),
              params, scores[0] * scores[1], 8 * (kThreads / 32) + 4 * kThreads * ceil_div(scores[2], 32 * kThreads),
              found);
  }
}

}  // namespace planish::cuda
