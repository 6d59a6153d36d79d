#include "cuda/gpu_target.h"

#include <cstdio>

#include "ir/ops/plugin.h"

namespace planish::cuda {

TargetTraits traits_of(const Gpu& gpu, const std::string& name, std::string device) {
  return {.device = std::move(device),
          .name = name,
          .kind = gpu.kind(),
          .model = fmt::format("{} {} with {} SMs", gpu.kind(), name, gpu.sms),
          .pixel_alignment = 16,
          .writes_rows = gpu.has_wgmma(),
          .integers = {.convs = gpu.capability >= 75, .ends_float_convs = true},
          .absent = gpu.absent,
          .cuda_major = gpu.real_driver_version / 1000};
}

NamedGpu gpu_of_model(Gpu typical, const std::string& model) {
  const size_t start = model.find(' ') + 1;
  const size_t end = model.rfind(" with ");
  int sms = 0;
  if (end == std::string::npos || end < start || std::sscanf(&model[end], " with %4d SMs", &sms) != 1 || sms < 1)
    return {typical};
  typical.sms = sms;
  return {typical, model.substr(start, end - start)};
}

Precision GpuTarget::precision_for(Precision wanted) const {
  if (wanted == Precision::kFp16 || wanted == Precision::kInt8) return Precision::kFp16;
  return gpu_.capability >= 80 ? wanted : Precision::kFp32;
}

bool GpuTarget::runs_plugin(const Step& step) {
  const Plugin* plugin = step.op.as<Plugin>();
  return plugin && plugin->node->op->gpu.run;
}

}  // namespace planish::cuda
