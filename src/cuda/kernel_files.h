// The files of kernels/, embedded by the build.
#pragma once

#include <span>

namespace planish::cuda {

struct KernelFile {
  const char* name;
  const char* text;
};

std::span<const KernelFile> kernel_files();

}  // namespace planish::cuda
