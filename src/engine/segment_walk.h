// Runs a model of several segments, carrying tensors from each to the next.
#pragma once

#include <deque>

#include "engine/context.h"
#include "engine/executor.h"
#include "engine/segments.h"

namespace planish {

class SegmentWalk {
 public:
  explicit SegmentWalk(Executor& executor) : executor_(executor) {}

  // `addresses` are those of the inputs on the target; one with no data is only there. It waits for the queue once for
  // each segment that asks about its results. With `times`, it also adds the time of each layer there.
  void run(Segments& segments, std::shared_ptr<const Segment> segment, Tensors inputs,
           std::span<std::byte* const> addresses, std::vector<Context::LayerTime>* times = nullptr);
  std::vector<Tensor> outputs();

  // A tensor is copied to the other side only when it is needed there.
  struct Slot {
    TensorType type;
    std::optional<Tensor> host;
    std::byte* address = nullptr;
    Memory memory;
  };
  const Slot& output(size_t index) const { return slots_.at(output_slots_.at(index)); }

 private:
  void run_plan(const Segment& segment, std::vector<Context::LayerTime>* times);
  void interpret(const Segment& segment, std::vector<Context::LayerTime>* times);
  std::vector<Tensor> on_host(const std::vector<int>& slots);
  GrowingBuffer& free_buffer();

  Executor& executor_;
  std::map<int, Slot> slots_;  // Those still needed: a loop must not keep every trip.
  int slot_count_ = 0;
  std::vector<int> output_slots_;
  // The first free one is taken, so that a run which takes the same path gets the same addresses, and patches nothing.
  std::deque<GrowingBuffer> buffers_;
};

}  // namespace planish
