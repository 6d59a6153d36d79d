// A graph as a list of steps over buffers.
#pragma once

#include "backend/step.h"

namespace planish {

struct Schedule {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<Step> steps;
  std::vector<Step> spares;  // These do not run: they were joined into others, but at other extents they may not be.
  // Buffers are numbered: the inputs, the outputs, and then one for each of these offsets into the arena.
  std::vector<int64_t> arena_offsets;
  int64_t arena_bytes = 0;

  int boundary_buffers() const { return static_cast<int>(inputs.size() + outputs.size()); }
};

}  // namespace planish
