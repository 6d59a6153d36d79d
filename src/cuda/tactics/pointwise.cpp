#include "ir/ops/pointwise.h"

#include <algorithm>
#include <numeric>

#include "cuda/tactics/family.h"

namespace planish::cuda {
namespace {

Source source_of(const Step& step, std::string_view kernel, uint32_t vectors) {
  const Expr& expr = step.op.as<Pointwise>()->expr;
  Source source("pointwise.cuh", kernel);
  source.type("Output", step.outputs[0].dtype).type("Inputs", slots(step.inputs, 1, vectors));
  return source.expression(expr, step.inputs.size(), may_approximate(expr, step));
}

// Whether every run of `width` elements along the last axis is one aligned vector.
bool runs_are_vectors(const Layout& layout, DType dtype, int64_t width) {
  const int64_t alignment = std::min(width, kBufferAlignment / size_of(dtype));
  const auto aligned = [&](int64_t elements) { return elements % alignment == 0; };
  return computes_as_float32(dtype) && layout.strides.back() == 1 && layout.shape.back() % width == 0 &&
         aligned(layout.offset) && std::all_of(layout.strides.begin(), layout.strides.end() - 1, aligned);
}

bool offsets_fit_int(const Layout& layout) {
  int64_t span = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) span += layout.shape[axis] * std::abs(layout.strides[axis]);
  return span <= kMaxIndex;
}

struct Form {
  int width = 1;
  int unroll = 1;
  uint32_t vectors = 0;
  bool plain = false;  // With offsets of 64 bits.
};

Candidate in_order(const Step& step, Loop loop, Form form) {
  for (Layout& layout : loop) {
    layout.shape.back() /= form.width;
    layout.strides.back() *= form.width;
  }
  Source source = source_of(step, "Pointwise", form.vectors);
  source.constant("kWidth", form.width).constant("kUnroll", form.unroll).type("Offset", form.plain ? "i64" : "int");
  const std::string name = fmt::format("pointwise_v{}_u{}{}", form.width, form.unroll, vector_suffix(form.vectors));
  return single_launch<LoopParams>(form.plain ? "pointwise" : name, source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = loop_params(loop);
    kernel.shape = covering(loop[0].count(), int64_t{kLoopThreads} * form.unroll, kLoopThreads);
    kernel.bind = [](LoopParams& params, const Launch& launch, const CudaQueue&) { bind_loop(params, launch); };
  });
}

// The axis other than the last along which the first input that does not follow the output runs.
std::optional<int> crossing_axis(const Loop& loop) {
  for (const Layout& input : std::span(loop).subspan(1)) {
    if (std::abs(input.strides.back()) <= 1) continue;
    for (int axis = 0; axis + 1 < input.rank(); ++axis)
      if (std::abs(input.strides[axis]) == 1) return axis;
  }
  return std::nullopt;
}

Candidate transposing(const Step& step, Loop loop, int crossing) {
  const int rank = loop[0].rank();
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + crossing, order.begin() + crossing + 1, order.end() - 1);
  for (Layout& layout : loop) layout = layout.permuted(order);
  return single_launch<TransposeParams>(
      "transpose", source_of(step, "Transpose", 0), 0, [=](auto& kernel, WeightStore&) {
        Shape tiles = loop[0].shape;
        kernel.params = {static_cast<u32>(tiles[rank - 1]), static_cast<u32>(tiles[rank - 2]), loop_params(loop)};
        for (const int axis : {rank - 1, rank - 2}) tiles[axis] = ceil_div(tiles[axis], kTransposeSide);
        kernel.params.loop.extents = extents_of(tiles);
        kernel.shape =
            covering(element_count(tiles), 1, kLoopThreads, sizeof(double[kTransposeSide][kTransposeSide + 1]));
        kernel.bind = [](TransposeParams& params, const Launch& launch, const CudaQueue&) {
          bind_loop(params.loop, launch);
        };
      });
}

}  // namespace

void add_pointwise(const Request& request, Candidates& found) {
  const Step& step = request.step;
  if (!step.op.as<Pointwise>() || step.inputs.size() >= kLoopOperands) return;
  Loop loop = {step.outputs[0].layout};
  for (const Operand& input : step.inputs) loop.push_back(input.layout);
  loop = simplified(loop);
  if (loop[0].rank() > kLoopAxes) return;

  const std::optional<int> crossing = crossing_axis(loop);
  // Otherwise most of each square is empty.
  const bool fills_squares = crossing && std::min(loop[0].shape[*crossing], loop[0].shape.back()) >= 8;
  if (fills_squares) {
    found.push_back(transposing(step, loop, *crossing));
  } else if (request.query.wanted == "transpose" && loop[0].rank() >= 2) {
    found.push_back(transposing(step, loop, crossing.value_or(0)));
  }

  if (std::all_of(loop.begin(), loop.end(), offsets_fit_int)) {
    const DType dtype = step.outputs[0].dtype;
    const int widest = static_cast<int>(kBufferAlignment / size_of(dtype));
    const bool vectors = runs_are_vectors(loop[0], dtype, widest);
    for (const int width : {widest, 1}) {
      if (width == widest && !vectors) continue;
      uint32_t possible = 0;
      for (size_t i = 0; width > 1 && i < step.inputs.size(); ++i)
        if (runs_are_vectors(loop[i + 1], step.inputs[i].dtype, width)) possible |= 1U << i;
      // More loads in flight pay once there are more threads than the GPU holds at a time.
      const bool large = loop[0].count() / width > int64_t{request.gpu.sms} * 2048;
      const int most = width > 1 ? 2 : 4;
      for (const int unroll : {large ? most : 1, large ? 1 : most})
        if (width > 1 || (unroll > 1 && (!vectors || !request.query.wanted.empty())))
          found.push_back(in_order(step, loop, {width, unroll, vector_operands(possible, request.query)}));
    }
  }
  found.push_back(in_order(step, loop, {.plain = true}));
}

}  // namespace planish::cuda
