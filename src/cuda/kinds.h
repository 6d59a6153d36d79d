// The kinds of GPU that can be built for, or stood in for, without having one.
#pragma once

#include "cuda/gpu.h"

namespace planish::cuda {

struct GpuKind {
  int capability;
  int shared_kib;  // The most for one CTA, which every GPU of the kind allows.
  int sms;         // Of a common one. They only rank the guesses: no kernel's source depends on them.

  Gpu typical() const {
    return {.capability = capability,
            .driver_version = 99000,
            .sms = sms,
            .shared_bytes = shared_kib * 1024,
            .absent = true};
  }
};

inline constexpr GpuKind kGpuKinds[] = {
    {37, 48, 13},     // K80
    {70, 96, 80},     // V100
    {72, 96, 8},      // AGX Xavier
    {75, 64, 40},     // T4
    {80, 163, 108},   // A100
    {86, 99, 72},     // A10
    {87, 163, 16},    // AGX Orin
    {89, 99, 58},     // L4
    {90, 227, 132},   // H100
    {100, 227, 148},  // B200
    {120, 99, 84},    // RTX 5080
};

}  // namespace planish::cuda
