// Sums and maxima of neighbouring pixels, each channel by itself: depthwise convolution, pooling and interpolation.
#pragma once

#include "cpu/isa.h"
#include "cpu/kernels/sink.h"

namespace planish::cpu {

struct Tap {
  int64_t offset = 0;              // From the pixel's origin.
  const float* weights = nullptr;  // One for each channel, in a convolution.
  float weight = 0;                // For all channels, in a blend.
};

// Row `pixel` of the sink gets a combination of x[pixel * step + tap.offset + channel] over the taps.
struct Stencil {
  const float* x = nullptr;
  int64_t step = 0;
  int64_t pixels = 0;
  int64_t channels = 0;
  const Tap* taps = nullptr;
  int64_t tap_count = 0;
  // Optional: the taps come in runs this long, whose members are step / stride apart. Pixels then share their loads.
  int64_t run = 1;
  int64_t stride = 1;
  const float* bias = nullptr;  // Of a convolution.
  Sink sink;
};

using StencilKernel = void (*)(const Stencil& stencil);

struct StencilKernels {
  StencilKernel convolve;
  StencilKernel blend;
  StencilKernel maximum;  // Passes over NaNs.
};

const StencilKernels& stencil_kernels(Isa isa);

}  // namespace planish::cpu
