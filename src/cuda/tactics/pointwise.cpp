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
bool runs_are_vectors(const Layout& layout, int64_t element_bytes, int64_t width) {
  const int64_t alignment = std::min(width, kBufferAlignment / element_bytes);
  const auto aligned = [&](int64_t elements) { return elements % alignment == 0; };
  return layout.strides.back() == 1 && layout.shape.back() % width == 0 && aligned(layout.offset) &&
         std::all_of(layout.strides.begin(), layout.strides.end() - 1, aligned);
}

bool runs_are_vectors(const Layout& layout, DType dtype, int64_t width) {
  return computes_as_float32(dtype) && runs_are_vectors(layout, size_of(dtype), width);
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
  bool rows = false;  // Unrolled over rows.
  uint32_t steady = 0;
  bool plain = false;  // With offsets of 64 bits.
};

Candidate in_order(const Step& step, Loop loop, Form form) {
  for (Layout& layout : loop) {
    layout.shape.back() /= form.width;
    layout.strides.back() *= form.width;
  }
  Shape threads = loop[0].shape;
  const int64_t rows = threads.size() > 1 ? threads.end()[-2] : 1;
  if (form.rows && rows > 1) threads.end()[-2] = ceil_div(rows, form.unroll);
  Source source = source_of(step, "Pointwise", form.vectors).constant("kRows", form.rows);
  source.constant("kSteady", static_cast<int>(form.steady));
  source.constant("kWidth", form.width).constant("kUnroll", form.unroll).type("Offset", form.plain ? "i64" : "int");
  const std::string name = fmt::format("pointwise_v{}_{}{}{}{}", form.width, form.rows ? 'r' : 'u', form.unroll,
                                       kSteadyOperands.suffix(form.steady), kVectorOperands.suffix(form.vectors));
  return single_launch<PointwiseParams>(form.plain ? "pointwise" : name, source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = {static_cast<int>(rows), loop_params(loop)};
    kernel.params.loop.extents = extents_of(threads);
    kernel.shape =
        covering(element_count(threads), int64_t{kLoopThreads} * (form.rows ? 1 : form.unroll), kLoopThreads);
    kernel.bind = [](PointwiseParams& params, const Launch& launch, const CudaQueue&) {
      bind_loop(params.loop, launch);
    };
  });
}

void add_forms(const Request& request, const Loop& loop, int width, Candidates& found) {
  const Step& step = request.step;
  uint32_t vectors = 0;
  uint32_t steady = 0;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Layout& input = loop[i + 1];
    if (width > 1 && runs_are_vectors(input, step.inputs[i].dtype, width)) vectors |= 1U << i;
    if (input.rank() < 2 || input.strides.end()[-2] == 0) steady |= 1U << i;
  }
  steady = kSteadyOperands.offered(steady, request.query);
  vectors = kVectorOperands.offered(vectors, request.query);

  // More loads in flight pay once there are more threads than the GPU holds at a time.
  const bool large = loop[0].count() / width > int64_t{request.gpu.sms} * 2048;
  const int unroll = width > 1 ? 2 : 4;
  const int64_t rows = loop[0].rank() > 1 ? loop[0].shape.end()[-2] : 1;
  const size_t first = found.size();
  for (int count = (steady != 0 ? 4 : 2) * unroll; count >= unroll; count /= 2)
    if (rows % count == 0 || rows > int64_t{4} * count || !request.query.wanted.empty())
      found.push_back(in_order(step, loop, {width, count, vectors, true, steady}));
  found.push_back(in_order(step, loop, {width, unroll, vectors}));
  found.push_back(in_order(step, loop, {width, 1, vectors}));
  if (!large) std::reverse(found.begin() + static_cast<ptrdiff_t>(first), found.end());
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

// A copy of bytes in aligned runs, as one of float32, which is moved bit for bit.
void add_copy_by_words(const Request& request, Loop loop, Candidates& found) {
  constexpr int kWord = sizeof(float);
  Step words = request.step;
  const auto in_runs = [](const Layout& layout) { return runs_are_vectors(layout, 1, kBufferAlignment); };
  if (!words.op.as<Pointwise>()->expr.is_identity() || size_of(words.outputs[0].dtype) != 1 ||
      words.inputs.size() != 1 || !std::ranges::all_of(loop, in_runs))
    return;
  words.op = Pointwise{Expr::identity(DType::kFloat32)};
  for (Operand* operand : {words.inputs.data(), words.outputs.data()}) operand->dtype = DType::kFloat32;
  for (Layout& layout : loop) {
    layout.offset /= kWord;
    layout.shape.back() /= kWord;
    for (int64_t& stride : std::span(layout.strides).first(layout.rank() - 1)) stride /= kWord;
  }
  add_forms({words, request.query, request.gpu}, loop, kBufferAlignment / kWord, found);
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
  } else if (is_wanted(request, "transpose") && loop[0].rank() >= 2) {
    found.push_back(transposing(step, loop, crossing.value_or(0)));
  }

  if (std::all_of(loop.begin(), loop.end(), offsets_fit_int)) {
    const int widest = static_cast<int>(kBufferAlignment / size_of(step.outputs[0].dtype));
    const bool vectors = runs_are_vectors(loop[0], step.outputs[0].dtype, widest);
    const size_t before = found.size();
    if (vectors) add_forms(request, loop, widest, found);
    add_copy_by_words(request, loop, found);
    if (found.size() == before || !request.query.wanted.empty()) add_forms(request, loop, 1, found);
  }
  found.push_back(in_order(step, loop, {.plain = true}));
}

}  // namespace planish::cuda
