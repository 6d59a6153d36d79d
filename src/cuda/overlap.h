// Which kernels of a chain need not wait for those before them.
//
// A recording is one line of kernels, each released while the one before still runs. One that touches nothing that the
// running kernels write, and writes nothing that they touch, skips its wait: so neighbouring branches of a network run
// side by side, without the cost of a fork and a join in the graph.
#pragma once

#include "backend/tactic.h"

namespace planish::cuda {

// The bytes of an operand.
struct Footprint {
  int64_t first = 0;  // The lowest address.
  int64_t element_bytes = 0;
  Shape shape;
  Strides strides;  // In bytes, and never negative.
  bool written = false;

  Footprint(const Operand& operand, const std::byte* address, bool written);
};

// False only if they certainly share no byte. It tells apart slices of the channels, or columns, of one tensor.
bool may_overlap(const Footprint& a, const Footprint& b);

class RunningKernels {
 public:
  // Adds the next kernel. True if it is independent of all that may still be running when it starts.
  bool add(const Step& step, const Launch& launch, bool may_skip_wait, bool release_early);

 private:
  std::vector<Footprint> footprints_;
};

}  // namespace planish::cuda
