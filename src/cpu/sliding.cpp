// Depthwise convolution and pooling: a window slides over each channel by itself. They read the input where it is, and
// leave out the taps that fall in the padding.
#include <algorithm>

#include "base/math.h"
#include "cpu/epilogue.h"
#include "cpu/filters.h"
#include "cpu/geometry.h"
#include "cpu/kernels/stencil.h"
#include "cpu/row_kernel.h"
#include "cpu/tactics.h"
#include "ir/ops/conv.h"
#include "ir/ops/pool.h"

namespace planish::cpu {
namespace {

constexpr int64_t kTaskPixels = 512;  // So that one long row is still many tasks.

// Outputs that all use the same taps along an axis.
struct Span {
  Range outputs;
  Range taps;
  int64_t padded_taps = 0;  // Those in the input or its padding.
};

Span span_at(const WindowAxis& axis, int64_t index) {
  const int64_t padded = axis.pad_before + axis.input + axis.pad_after;
  return {{index, index + 1},
          inside(axis.source(index, 0), axis.dilation, axis.kernel, axis.input),
          inside(index * axis.stride, axis.dilation, axis.kernel, padded).size()};
}

std::vector<Span> spans_of(const WindowAxis& axis) {
  std::vector<Span> spans = {span_at(axis, 0)};
  for (int64_t index = 1; index < axis.output; ++index) {
    const Span next = span_at(axis, index);
    Span& last = spans.back();
    if (next.taps == last.taps && next.padded_taps == last.padded_taps && index % kTaskPixels != 0) {
      ++last.outputs.end;
    } else {
      spans.push_back(next);
    }
  }
  return spans;
}

// As span_at(), without its divisions.
Span span_in(const std::vector<Span>& spans, int64_t index) {
  Span span = *std::ranges::upper_bound(spans, index, {}, [](const Span& one) { return one.outputs.end; });
  span.outputs = {index, index + 1};
  return span;
}

// A task is a row of the output, or a piece of a long one.
class SlidingKernel final : public RowKernel {
 public:
  // `filters` is [tap][channel] for a convolution, and null for a pooling.
  SlidingKernel(const Machine& machine, const Step& step, const Geometry& geometry, Memory filters)
      : RowKernel(machine),
        geometry_(geometry),
        pool_(step.op.as<Pool>()),
        filters_(std::move(filters)),
        epilogue_(machine.isa, step, pool_ ? std::nullopt : step.op.as<Conv>()->epilogue, 0, 1),
        spans_(spans_of(geometry.x)),
        y_spans_(spans_of(geometry.y)),
        z_spans_(spans_of(geometry.z)),
        pieces_(ceil_div(geometry.x.output, kTaskPixels)) {
    const StencilKernels& kernels = stencil_kernels(machine.isa);
    kernel_ = !pool_ ? kernels.convolve : pool_->kind == Pool::Kind::kMax ? kernels.maximum : kernels.blend;
    reserve(epilogue_.scratch_bytes());
    int64_t taps = 1;
    for (const WindowAxis& axis : {geometry.z, geometry.y, geometry.x}) taps *= std::min(axis.kernel, axis.input);
    taps_at_ = reserve(taps * static_cast<int64_t>(sizeof(Tap)));
    set_tasks(geometry.pixels() / geometry.x.output * pieces_,
              geometry.pixels() * ceil_div(geometry.channels, 8) * (taps + 2));
  }

  void run_rows(const Launch& launch, const Range& rows, std::byte* scratch) const override {
    for (int64_t task = rows.begin * pieces_; task < rows.end * pieces_; ++task) run_task(launch, task, scratch);
  }

 private:
  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const int64_t row = task / pieces_;
    const int64_t first = task % pieces_ * kTaskPixels;
    const int64_t end = std::min(first + kTaskPixels, g.x.output);
    const Span y = span_in(y_spans_, row % g.y.output);
    const Span z = span_in(z_spans_, row / g.y.output % g.z.output);
    const float* image = floats(launch.inputs[0]) + row / g.y.output / g.z.output * g.image_step;
    const Sink sink = epilogue_.sink(launch, row * g.x.output + first, 0);
    auto x = std::ranges::lower_bound(spans_, first, {}, [](const Span& span) { return span.outputs.begin; });
    for (; x != spans_.end() && x->outputs.begin < end; ++x)
      slide(image, z, y, *x, pool_ ? nullptr : floats(launch.inputs[2]), sink.from(x->outputs.begin - first, 0),
            reinterpret_cast<Tap*>(scratch + taps_at_));
    epilogue_.finish(launch, {row * g.x.output + first, end - first, 0, g.channels}, scratch);
  }

  void slide(const float* image, const Span& z, const Span& y, const Span& x, const float* bias, const Sink& sink,
             Tap* taps) const {
    const Geometry& g = geometry_;
    const int64_t count = z.taps.size() * y.taps.size() * x.taps.size();
    const int64_t divisor = pool_ && pool_->count_padding ? z.padded_taps * y.padded_taps * x.padded_taps : count;

    Tap* tap = taps;
    const float share = 1 / static_cast<float>(divisor);
    for (int64_t i = z.taps.begin; i < z.taps.end; ++i) {
      for (int64_t j = y.taps.begin; j < y.taps.end; ++j) {
        const int64_t offset = g.z.source(z.outputs.begin, i) * g.z.step + g.y.source(y.outputs.begin, j) * g.y.step;
        for (int64_t k = x.taps.begin; k < x.taps.end; ++k) {
          const int64_t number = (i * g.y.kernel + j) * g.x.kernel + k;
          *tap++ = {offset + g.x.source(x.outputs.begin, k) * g.x.step,
                    pool_ ? nullptr : floats(filters_.get()) + number * g.channels, share};
        }
      }
    }
    // The mean of nothing is 0 / 0.
    const bool undefined = pool_ && pool_->kind == Pool::Kind::kMean && divisor == 0;
    if (undefined) *tap++ = {.weight = NAN};

    kernel_({.x = image,
             .step = undefined ? 0 : g.x.stride * g.x.step,
             .pixels = x.outputs.size(),
             .channels = g.channels,
             .taps = taps,
             .tap_count = tap - taps,
             .run = g.x.dilation == 1 ? x.taps.size() : 1,
             .stride = g.x.stride,
             .bias = bias,
             .sink = sink});
  }

  Geometry geometry_;
  const Pool* pool_;  // Null for a convolution.
  Memory filters_;
  Epilogue epilogue_;
  std::vector<Span> spans_, y_spans_, z_spans_;
  int64_t pieces_;  // Of a row.
  StencilKernel kernel_;
  int64_t taps_at_;
};

}  // namespace

std::vector<Tactic> depthwise_tactics(const Machine& machine, const Step& step) {
  const Conv& conv = *step.op.as<Conv>();
  const std::optional<Geometry> geometry = geometry_of(step, conv.window);
  const int64_t channels = step.inputs[1].shape()[0];
  if (!geometry || !has_plain_filters(step) || !step.inputs[1].constant || conv.groups == 1 ||
      conv.groups != channels || geometry->channels != channels)
    return {};
  return {{.name = "depthwise", .packed_inputs = 1 << 1, .prepare = [&, geometry, channels](WeightStore& weights) {
             const Panel all = {.columns = channels, .width = channels};
             return std::make_shared<const SlidingKernel>(machine, step, *geometry,
                                                          packed_filters(weights, step, {&all, 1}));
           }}};
}

std::vector<Tactic> pool_tactics(const Machine& machine, const Step& step) {
  const std::optional<Geometry> geometry = geometry_of(step, step.op.as<Pool>()->window);
  if (!geometry) return {};
  return {{.name = "window", .prepare = [&, geometry](WeightStore&) {
             return std::make_shared<const SlidingKernel>(machine, step, *geometry, nullptr);
           }}};
}

}  // namespace planish::cpu
