// Depthwise convolutions and poolings.
#include "cuda/tactics/convolution.h"
#include "ir/ops/pool.h"

namespace planish::cuda {
namespace {

constexpr int kLongestSpan = 16;  // Of the vectors that a thread holds of a row.

Memory pack_by_tap(const Step& step, WeightStore& store, const Geometry& geometry) {
  const int64_t count = step.inputs[1].layout.count();
  return pack_weights(step, store, "tap-major", step.inputs[0].dtype, count, [&](WeightPacker& packer) {
    for (int64_t i = 0; i < count; ++i) packer.put(i, i % geometry.channels, 0, i / geometry.channels);
  });
}

// A thread takes `width` channels of `run` outputs.
Candidate window_tactic(const Step& step, const Geometry& geometry, const EpilogueForm& epilogue, std::string name,
                        const Source& source, int width, int run) {
  const bool weighted = step.op.as<Conv>() != nullptr;
  return single_launch<WindowParams>(
      std::move(name), source, weighted ? kWeightsAndBias : 0, [=, &step](auto& kernel, WeightStore& store) {
        const int64_t runs = ceil_div(geometry.x.out, run);
        const int64_t threads = geometry.pixels() / geometry.x.out * runs * (geometry.channels / width);
        kernel.shape = covering(threads, kWindowThreads, kWindowThreads);
        kernel.params = {static_cast<u32>(threads),
                         Divisor::of(geometry.channels / width),
                         Divisor::of(runs),
                         geometry,
                         image_of(step.inputs[0].layout),
                         weighted ? kernel.hold(pack_by_tap(step, store, geometry)) : 0,
                         weighted ? kernel.hold(pack_bias(step, store)) : 0,
                         epilogue.params()};
        kernel.bind = [epilogue](WindowParams& params, const Launch& launch, const CudaQueue&) {
          params.input.address = address_of(launch.inputs[0]);
          epilogue.bind(params.epilogue, launch);
        };
      });
}

void add_sweeps(const Request& request, const Geometry& geometry, std::string_view family, const Source& base,
                Candidates& found) {
  const Step& step = request.step;
  const DType dtype = step.inputs[0].dtype;
  const int width = static_cast<int>(kBufferAlignment / size_of(dtype));
  const EpilogueForm epilogue(request);
  const WindowAxis& x = geometry.x;
  const Pool* pool = step.op.as<Pool>();
  const bool suits_type = computes_as_float32(dtype) || (is_byte(dtype) && pool && pool->kind == Pool::Kind::kMax);
  if (!suits_type || step.inputs[0].layout.rank() > 4 || geometry.channels % width != 0 || !epilogue.allows(width))
    return;
  const size_t first = found.size();
  std::vector<double> costs;
  for (const int run : {1, 2, 4}) {
    const int64_t span = int64_t{run - 1} * x.stride + int64_t{x.taps - 1} * x.dilation + 1;
    if (std::min<int64_t>(span, int64_t{run} * x.taps) > kLongestSpan || span > 8 * kLongestSpan) continue;
    Source source = base;
    source.type("Input", dtype).constant("kRun", run).constant("kTapsX", x.taps).constant("kTapsY", geometry.y.taps);
    epilogue.describe(source.constant("kStrideX", x.stride).constant("kDilationX", x.dilation), width, width);
    // The window is in the name, because a pooling's may follow the size of its input.
    std::string name = fmt::format("{}_{}x{}_s{}_d{}_r{}{}", family, geometry.y.taps, x.taps, x.stride, x.dilation, run,
                                   epilogue.suffix());
    found.push_back(window_tactic(step, geometry, epilogue, std::move(name), source, width, run));
    // Longer runs load less, once there are threads enough to fill the GPU.
    const int64_t threads = step.outputs[0].layout.count() / width / run;
    costs.push_back(static_cast<double>((span + run) * std::max(threads, int64_t{request.gpu.sms} * 256)));
  }
  rank_by_cost(found, first, costs);
}

}  // namespace

void add_depthwise(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const std::optional<Geometry> geometry = geometry_of(step);
  if (!geometry || !has_packable_weights(step)) return;
  const int64_t groups = step.op.as<Conv>()->groups;
  if (groups == geometry->channels && groups == step.inputs[1].shape()[0])
    add_sweeps(request, *geometry, "depthwise", Source("window.cuh", "Depthwise"), found);
}

void add_pool(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const auto* pool = step.op.as<Pool>();
  const std::optional<Geometry> geometry = geometry_of(step);
  if (!pool || !geometry) return;
  const bool mean = pool->kind == Pool::Kind::kMean;
  add_sweeps(request, *geometry, "pool",
             Source("window.cuh", mean ? "MeanPool" : "MaxPool").constant("kCountPadding", pool->count_padding), found);

  Source source("window.cuh", "PlainPool");
  source.type("Input", step.inputs[0].dtype).type("Output", step.outputs[0].dtype);
  source.constant("kMean", mean).constant("kCountPadding", pool->count_padding);
  found.push_back(window_tactic(step, *geometry, EpilogueForm(request), "pool", source, 1, 1));
}

}  // namespace planish::cuda
