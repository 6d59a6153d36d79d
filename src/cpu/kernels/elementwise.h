// Float arithmetic element by element: the steps of the interpreter, and the common activations in one pass.
#pragma once

#include "cpu/isa.h"
#include "ir/expr.h"

namespace planish::cpu {

inline constexpr int64_t kMaxLanes = 16;

// Element i is data[i & mask]. A constant is kMaxLanes copies of itself, under a mask of 0.
struct Source {
  const std::byte* data = nullptr;
  int64_t mask = -1;
};

// One instruction over `count` elements. A vectorised one may round that up to a multiple of kMaxLanes.
struct Call {
  Fn fn = Fn::kInput;
  std::array<Source, 3> sources;
  std::byte* result = nullptr;
  int64_t count = 0;
};
using Operation = void (*)(const Call& call);

struct Activation {
  enum class Kind : uint8_t {
    kNone,
    kClamp,  // clamp(x, low, high)
    kLeaky,  // x < 0 ? x * slope : x
    kSilu,
    kHardSwish,  // x * clamp(x * slope + shift, low, high) * scale
    kGelu,       // x * (erf(x * slope) + 1) * scale
  };
  Kind kind = Kind::kNone;
  float low = 0;
  float high = 0;
  float slope = 0;
  float shift = 0;
  float scale = 0;
};

// Replaces rows of floats with their activation, plus a residual unless that is null. A clamp is left to the Sink.
using Activate = void (*)(const Activation& activation, float* data, int64_t pitch, const float* residual,
                          int64_t residual_pitch, int64_t rows, int64_t columns);

// The whole multiples of a step, from `low` to `high` times it.
struct Grid {
  float step = 1;
  float low = 0;
  float high = 0;
};

// Replaces rows of floats with the nearest points of the grid.
using Snap = void (*)(const Grid& grid, float* data, int64_t pitch, int64_t rows, int64_t columns);

struct ElementwiseKernels {
  // For floats, and for bools held as the floats 0 and 1. Null if there is no vectorised form.
  Operation (*operation)(Fn fn);
  Operation to_int8, to_uint8;  // Casts of floats, whose results are held as floats.
  Activate activate;
  Snap snap;
};

const ElementwiseKernels& elementwise_kernels(Isa isa);

}  // namespace planish::cpu
