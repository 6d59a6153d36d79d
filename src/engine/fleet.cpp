#include "engine/fleet.h"

#include <algorithm>

#include "base/log.h"
#include "cuda/kinds.h"
#include "cuda/target.h"
#include "engine/engine_state.h"

namespace planish {
namespace {

std::optional<Device> find_device(const std::string& kind, const Device& allowed) {
  if (kind == "cpu") return Device{Device::Kind::kCpu};
  if (allowed.kind == Device::Kind::kCpu) return std::nullopt;
  if (allowed.kind == Device::Kind::kCuda)
    return cuda_device_kind(allowed.ordinal) == kind ? std::optional(allowed) : std::nullopt;
  for (int ordinal = 0; ordinal < cuda_device_count(); ++ordinal)
    if (cuda_device_kind(ordinal) == kind) return Device{Device::Kind::kCuda, ordinal};
  return std::nullopt;
}

}  // namespace

std::vector<std::string> target_kinds() {
  std::vector<std::string> kinds = {"cpu"};
  for (const cuda::GpuKind& kind : cuda::kGpuKinds) kinds.push_back(kind.typical().kind());
  return kinds;
}

TargetBuild build_for(const std::string& kind, Blueprint& blueprint, RuntimeOptions options) {
  const std::optional<Device> device = find_device(kind, options.device);
  if (device) {
    options.device = *device;
  } else {
    options.absent_gpu = kind;
  }
  const std::string exact_kind = kind == "cpu" ? make_target(options)->traits().kind : kind;
  const size_t index =
      std::ranges::find(blueprint.targets, exact_kind, &TargetRecord::kind) - blueprint.targets.begin();

  // The winners that the engine had still count. Its kernels do not, as another NVRTC may be wanted now.
  Blueprint alone{.model = blueprint.model, .options = blueprint.options, .is_engine = blueprint.is_engine};
  if (index < blueprint.targets.size())
    alone.targets.push_back({exact_kind, blueprint.targets[index].name, blueprint.targets[index].tactics});
  const Engine engine(std::move(alone), options);

  blueprint.targets.resize(std::max(blueprint.targets.size(), index + 1));
  blueprint.targets[index] = engine.blueprint().targets.at(0);
  return {index, device.has_value(), engine.report(), engine.interface()};
}

void renew_targets(Blueprint& blueprint, const std::set<std::string>& fresh, const RuntimeOptions& options) {
  std::vector<std::string> stale;
  for (const TargetRecord& record : blueprint.targets)
    if (!fresh.contains(record.kind)) stale.push_back(record.kind);
  if (stale.empty()) return;
  const std::string own_cpu = make_target({.device = {Device::Kind::kCpu}, .threads = 1})->traits().kind;
  for (const std::string& kind : stale) {
    try {
      if (kind != own_cpu && std::ranges::count(target_kinds(), kind) == 0) fail("this machine is not of that kind");
      build_for(kind == own_cpu ? "cpu" : kind, blueprint, options);
      notice(fmt::format("the engine has changed, so it was built again for {} too", kind));
    } catch (const UntunedError&) {
      throw;
    } catch (const Error& error) {
      notice(
          fmt::format("the engine has changed, and what it holds for {} is now out of date: {}", kind, error.what()));
    }
  }
}

}  // namespace planish
