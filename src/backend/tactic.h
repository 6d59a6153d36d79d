// Tactics, the ways a target can run a step, and the kernels made from them.
#pragma once

#include "backend/queue.h"
#include "backend/step.h"

namespace planish {

class WeightStore;

// The address of each operand's first element, the one at index (0, 0, ...). Null for a packed input.
struct Launch {
  std::span<std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  std::byte* scratch = nullptr;
};

// A step ready to run. Immutable: contexts on many threads share it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual int64_t scratch_bytes() const { return 0; }  // Its own while it runs, and holding garbage at the start.
  // `queue` is of the kernel's own target. Allocates nothing.
  virtual void run(Queue& queue, const Launch& launch) const = 0;
};

struct Tactic {
  // Unique among a step's tactics. Caches and engine files hold it, and a dynamic engine asks for the same name at
  // other shapes: so it says nothing of the extents that may vary, and implies the same `source` and packing there.
  std::string name;
  std::string source;          // Code that the target must compile first; empty if there is none.
  uint32_t packed_inputs = 0;  // Bit i: prepare() takes care of constant input i, which gets no address.
  bool on_host = false;        // The reference: it synchronises, and cannot be recorded.
  // Needs `source` compiled. It may refer to the step, which outlives the tactic and the kernel.
  std::function<std::shared_ptr<const Kernel>(WeightStore& weights)> prepare;
};

}  // namespace planish
