// An NVIDIA GPU as a target.
#pragma once

#include "backend/target.h"

namespace planish {

// 0 where there is no driver or no GPU.
int cuda_device_count();
// Its TargetTraits::kind, without opening it.
std::string cuda_device_kind(int ordinal);
// Fails, saying what is missing, where there is no such device. It needs NVRTC only once it has to compile.
std::unique_ptr<Target> make_cuda_target(int ordinal, bool may_compile = true);

}  // namespace planish
