// What tactics and the compiler need to know of a GPU. It need not be there.
#pragma once

#include <string>

namespace planish::cuda {

struct Gpu {
  int capability = 0;      // 90 for Hopper.
  int driver_version = 0;  // 12030 for CUDA 12.3.
  int sms = 0;
  int shared_bytes = 0;              // The most for one CTA.
  int real_capability = capability;  // These two differ if this GPU stands in for another.
  int real_driver_version = driver_version;
  bool absent = false;  // Then its driver is unknown, and taken to be newer than any compiler.

  bool has_wgmma() const { return capability == 90 && driver_version >= 12000; }
  // Graphs learnt programmatic edges in CUDA 12.3.
  bool has_dependent_launch() const { return capability >= 90 && driver_version >= 12030; }
  std::string architecture() const { return "sm_" + std::to_string(real_capability) + (has_wgmma() ? "a" : ""); }
  std::string kind() const {
    return architecture() + (capability == real_capability ? "" : "-as-sm_" + std::to_string(capability)) +
           (driver_version == real_driver_version ? "" : "-cuda-" + std::to_string(driver_version));
  }
};

struct NamedGpu {
  Gpu gpu;
  std::string name;  // "NVIDIA H100 80GB HBM3".
};

}  // namespace planish::cuda
