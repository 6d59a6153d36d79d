// Runs plans on one queue, in one workspace.
#pragma once

#include "backend/runner.h"
#include "engine/lru_cache.h"
#include "engine/plan.h"

namespace planish {

// Memory that grows when it must, and never shrinks.
class GrowingBuffer {
 public:
  // While someone else holds the memory, as results on the CPU do, this moves on to other memory.
  std::byte* reserve(Target& target, Queue& queue, int64_t bytes);
  const Memory& memory() const { return memory_; }

 private:
  Memory memory_;
  int64_t bytes_ = 0;
};

class Executor {
 public:
  explicit Executor(Target& target) : target_(target), queue_(target.make_queue()) {}

  Target& target() const { return target_; }
  Queue& queue() const { return *queue_; }

  // The plan's runner, bound to these inputs and outputs. It is good until the next call.
  Runner& bind(const std::shared_ptr<const Plan>& plan, std::span<std::byte* const> boundary);

  // Where kernels can read a host tensor: in place if that is possible, else in `staging`.
  std::byte* to_target(const Tensor& tensor, GrowingBuffer& staging) const;
  // A host tensor of what the queue's work leaves in `memory`, which on the CPU it shares.
  Tensor to_host(const TensorType& type, const Memory& memory) const;

 private:
  struct Running {
    std::shared_ptr<const Plan> plan;
    Runner runner;
  };

  Target& target_;
  const std::unique_ptr<Queue> queue_;
  GrowingBuffer workspace_;
  LruCache<const Plan*, Running> runners_{8};
};

inline bool is_aligned(const std::byte* address) {
  return reinterpret_cast<uintptr_t>(address) % kBufferAlignment == 0;
}

}  // namespace planish
