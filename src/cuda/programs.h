// The kernels of one device, each loaded when first needed.
#pragma once

#include "cuda/cubins.h"
#include "cuda/device.h"

namespace planish::cuda {

// Keeps its module loaded.
using Program = Owned<Function>;

// Thread-safe.
class Programs : public Cubins {
 public:
  Programs(Device device, bool may_compile) : Cubins(device.gpu(), may_compile), device_(std::move(device)) {}

  // The one kernel of a source that has been compiled.
  Program load(const std::string& source);

 private:
  const Device device_;
  std::mutex loading_mutex_;
  std::map<std::string, Program> loaded_;  // By key.
};

}  // namespace planish::cuda
