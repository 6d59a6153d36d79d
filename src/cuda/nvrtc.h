// NVIDIA's run-time compiler, found and opened when something has to be compiled.
#pragma once

#include <string>
#include <vector>

#include "cuda/gpu.h"
#include "cuda/kernel_files.h"

namespace planish::cuda {

// The flags that kernels for a GPU are compiled with.
std::vector<std::string> compiler_options(const Gpu& gpu);
// The pip package of an NVRTC that suits it.
std::string_view package_for(const Gpu& gpu);

// Needs no GPU. Thread-safe.
class Nvrtc {
 public:
  // The newest that can compile for the GPU and its driver, or for an absent GPU the oldest. Fails, naming the package
  // to install, if none can.
  explicit Nvrtc(const Gpu& gpu);

  int version() const { return version_; }  // 12030 for 12.3.
  const std::string& path() const { return path_; }

  struct Output {
    std::string cubin;
    std::string log;  // Warnings.
  };
  // `source` may include the files of kernels/.
  Output compile(const std::string& source, const std::vector<std::string>& options,
                 std::span<const KernelFile> files = kernel_files()) const;

 private:
  std::string open(const std::string& path, const Gpu& gpu);
  template <class... Args>
  int call(const char* name, Args... args) const;

  void* library_ = nullptr;
  std::string path_;
  int version_ = 0;
};

}  // namespace planish::cuda
