#include "cuda/kernels/indexed.h"

#include "cuda/tactics/family.h"
#include "ir/ops/roi_pool.h"
#include "ir/ops/scatter.h"

namespace planish::cuda {
namespace {

// Each warp of a Scatter reads every index. Past this many reads in all, the host is faster.
constexpr int64_t kMostScatterReads = int64_t{1} << 33;

template <class Params>
void add_threads(std::string name, Source source, const Step& step, Params params, int64_t threads, Candidates& found) {
  source.type("Data", step.inputs[0].dtype).type("Output", step.outputs[0].dtype);
  found.push_back(single_launch<Params>(std::move(name), source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = params;
    kernel.shape = covering(threads, kIndexedThreads, kIndexedThreads);
    kernel.bind = [](Params& bound, const Launch& launch, const CudaQueue&) {
      std::transform(launch.inputs.begin(), launch.inputs.end(), bound.inputs, address_of);
      bound.output = address_of(launch.outputs[0]);
    };
  }));
}

int extent(const Operand& operand, int axis) { return static_cast<int>(operand.shape()[axis]); }

}  // namespace

void add_scatter(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const auto* scatter = step.op.as<Scatter>();
  if (!scatter) return;
  const ScatterParams params{
      .rows = extent(step.inputs[0], 0), .width = extent(step.inputs[0], 1), .updates = extent(step.inputs[2], 0)};
  const int64_t warps = params.rows * ceil_div(params.width, kScatterColumns);
  if (warps * std::max(params.updates, 32) > kMostScatterReads) return;
  add_threads("scatter",
              Source("indexed.cuh", "Scatter")
                  .type("Update", step.inputs[2].dtype)
                  .constant("kKind", static_cast<int64_t>(scatter->kind)),
              step, params, 32 * warps, found);
}

void add_roi_align(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const auto* pool = step.op.as<RoiPool>();
  if (!pool || pool->kind != RoiPool::Kind::kMean || !computes_as_float32(step.inputs[0].dtype) ||
      !computes_as_float32(step.inputs[1].dtype))
    return;
  const Operand& x = step.inputs[0];
  const RoiAlignParams params{.count = static_cast<int>(step.outputs[0].layout.count()),
                              .images = extent(x, 0),
                              .channels = extent(x, 1),
                              .extents = {extent(x, 2), extent(x, 3)},
                              .cells = {extent(step.outputs[0], 2), extent(step.outputs[0], 3)},
                              .samples = static_cast<int>(std::clamp<int64_t>(pool->samples, 0, 1 << 30)),
                              .scale = pool->scale,
                              .half_pixel = pool->half_pixel};
  if (params.images > 0)
    add_threads("roi_align", Source("indexed.cuh", "RoiAlign").type("Regions", step.inputs[1].dtype), step, params,
                params.count, found);
}

}  // namespace planish::cuda
