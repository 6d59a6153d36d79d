#include "cuda/stand_in.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "cuda/kinds.h"

namespace planish::cuda {
namespace {

// "sm_75", or with the CUDA version of a driver, "sm_75,11.4".
struct Request {
  std::string text = std::getenv("PLANISH_CUDA_AS") ? std::getenv("PLANISH_CUDA_AS") : "";
  int capability = 0;  // Stays 0 unless it is well formed.
  int driver_version = INT_MAX;

  Request() {
    int kind = 0;
    int major = 0;
    int minor = 0;
    std::sscanf(text.c_str(), "sm_%3d,%2d.%1d", &kind, &major, &minor);
    if (text == fmt::format("sm_{},{}.{}", kind, major, minor)) driver_version = 1000 * major + 10 * minor;
    if (driver_version == INT_MAX ? text == fmt::format("sm_{}", kind) : driver_version >= 11040) capability = kind;
  }
};

}  // namespace

int newest_driver_allowed() { return Request().driver_version; }

void apply_stand_in(Gpu& gpu) {
  const Request request;
  if (request.text.empty()) return;
  std::string kinds;
  for (const auto& [capability, kib, sms] : kGpuKinds) {
    // Our kernels for Blackwell use nothing that Hopper lacks, but those for Hopper run nowhere else.
    if (capability == 90 ? gpu.capability != 90 : std::min(capability, 90) > gpu.capability) continue;
    kinds += fmt::format(" sm_{}", capability);
    if (capability != request.capability) continue;
    gpu.capability = capability;
    gpu.shared_bytes = std::min(gpu.shared_bytes, kib * 1024);
    gpu.driver_version = std::min(gpu.driver_version, request.driver_version);
    return;
  }
  fail(
      "PLANISH_CUDA_AS is \"{}\". It must be a kind of GPU, and perhaps a CUDA version from 11.4 on, as in sm_75,11.4. "
      "This GPU can stand in for:{}",
      request.text, kinds);
}

}  // namespace planish::cuda
