#include "cuda/tactics/family.h"
#include "ir/ops/gather.h"
#include "ir/ops/resize.h"

namespace planish::cuda {
namespace {

void add_lookup(std::string name, Source source, const Step& step, Loop loop, LookupParams params, Candidates& found) {
  loop = simplified(loop);
  if (loop[0].rank() > kLoopAxes) return;
  params.loop = loop_params(loop);
  source.type("Input", step.inputs[0].dtype).type("Output", step.outputs[0].dtype);
  found.push_back(single_launch<LookupParams>(std::move(name), source, 0, [=](auto& kernel, WeightStore&) {
    kernel.params = params;
    kernel.shape = covering(params.loop.extents.count, kLoopThreads, kLoopThreads);
    kernel.bind = [](LookupParams& bound, const Launch& launch, const CudaQueue&) { bind_loop(bound.loop, launch); };
  }));
}

}  // namespace

void add_gather(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const auto* gather = step.op.as<Gather>();
  if (!gather) return;
  const Layout& output = step.outputs[0].layout;
  const Layout& data = step.inputs[0].layout;
  const Layout& indices = step.inputs[1].layout;
  Loop loop(3, {output.shape, Strides(output.rank(), 0)});
  loop[0] = output;
  for (int axis = 0; axis < data.rank(); ++axis)
    if (axis != gather->axis)
      loop[1].strides[axis < gather->axis ? axis : axis + indices.rank() - 1] = data.strides[axis];
  std::copy(indices.strides.begin(), indices.strides.end(), loop[2].strides.begin() + gather->axis);
  add_lookup("gather", Source("lookup.cuh", "Gather").type("Index", step.inputs[1].dtype), step, loop,
             {{{data.shape[gather->axis], data.strides[gather->axis]}}}, found);
}

void add_resize(const Request& request, Candidates& found) {
  const Step& step = request.step;
  const auto* resize = step.op.as<Resize>();
  if (!resize || resize->axes.size() > kLookupAxes) return;
  const Layout& input = step.inputs[0].layout;
  const Layout& output = step.outputs[0].layout;
  Loop loop = {output, {output.shape, input.strides}};
  LookupParams params = {};
  for (size_t i = 0; i < resize->axes.size(); ++i) {
    const int axis = resize->axes[i];
    const Operand& indices = step.inputs[1 + 2 * i];
    const Operand& weights = step.inputs[2 + 2 * i];
    if (indices.dtype != DType::kInt32 || weights.dtype != DType::kFloat32) return;
    params.axes[i] = {input.shape[axis], input.strides[axis], indices.layout.strides[1], weights.layout.strides[1],
                      static_cast<int>(indices.shape()[1])};
    loop[1].strides[axis] = 0;
    for (const Operand* table : {&indices, &weights}) {
      loop.push_back({output.shape, Strides(output.rank(), 0)});
      loop.back().strides[axis] = table->layout.strides[0];
    }
  }
  add_lookup("resize", Source("lookup.cuh", "Resize").constant("kAxes", std::ssize(resize->axes)), step, loop, params,
             found);
}

}  // namespace planish::cuda
