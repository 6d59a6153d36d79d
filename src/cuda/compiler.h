// NVRTC in a worker program, where it can hang or crash without harm.
#pragma once

#include <memory>

#include "backend/worker.h"
#include "cuda/nvrtc.h"

namespace planish::cuda {

// For one thread. Needs no GPU. Where no worker can be started, it compiles in this process.
class Compiler {
 public:
  Compiler(const Nvrtc& nvrtc, const Gpu& gpu) : nvrtc_(nvrtc), gpu_(gpu) {}

  // The binary. Fails if NVRTC refuses the source, crashes or hangs.
  std::string compile(const std::string& source);

 private:
  void start_worker();

  const Nvrtc& nvrtc_;
  const Gpu gpu_;
  std::unique_ptr<Worker> worker_;
};

// The worker's side.
[[noreturn]] void serve_compilations();

}  // namespace planish::cuda
