#include "cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"
#include "cuda/stand_in.h"

namespace planish::cuda {
namespace {

constexpr int kOldestVersion = 11040;
constexpr Status kNoDevice = 100;

template <class... Args>
Status call(void* library, const char* name, Args... args) {
  const auto function = reinterpret_cast<Status (*)(Args...)>(dlsym(library, name));
  return function ? function(args...) : -1;
}

}  // namespace

void* Driver::open() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    problem = fmt::format("the NVIDIA driver is not installed ({})", dlerror());
    return nullptr;
  }
  call(library, "cuDriverGetVersion", &version);
  Status status = call(library, "cuInit", 0U);
  if (status == 0) status = call(library, "cuDeviceGetCount", &devices);
  if (status == kNoDevice || (status == 0 && devices == 0)) {
    problem = "the NVIDIA driver finds no GPU (check nvidia-smi and CUDA_VISIBLE_DEVICES)";
    return nullptr;
  }
  if (status != 0) {
    const char* cause = "unknown error";
    call(library, "cuGetErrorString", status, &cause);
    problem = fmt::format("the NVIDIA driver does not start ({}, status {})", cause ? cause : "unknown error", status);
  } else if (version < kOldestVersion) {
    problem = fmt::format("the NVIDIA driver supports CUDA {}.{}, and 11.4 (driver 470) is the oldest that works",
                          version / 1000, version % 1000 / 10);
  }
  broken = !problem.empty();
  return broken ? nullptr : library;
}

void* Driver::find(const char* name, int since) {
  if (!library_ || version < since || newest_driver_allowed() < since) return nullptr;
  void* address = dlsym(library_, name);
  if (!address) {
    problem = fmt::format("the NVIDIA driver lacks {}: reinstall it", name);
    broken = true;
  }
  return address;
}

const Driver& driver() {
  // Never destroyed: objects with static lifetime may still free GPU memory at exit.
  static const Driver* const instance = new Driver;
  return *instance;
}

void check_status(Status status, const char* function) {
  if (status == 0) return;
  if (status == kOutOfMemory)
    fail("the GPU is out of memory (in {}): use a smaller batch, or stop other programs that use it", function);
  const char* cause = nullptr;
  driver().error_string.unchecked(status, &cause);
  fail("the GPU failed in {}: {} (status {})", function, cause ? cause : "unknown error", status);
}

}  // namespace planish::cuda
