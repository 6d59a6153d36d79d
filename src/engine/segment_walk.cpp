#include "engine/segment_walk.h"

#include <algorithm>
#include <chrono>

namespace planish {

void SegmentWalk::run(Segments& segments, std::shared_ptr<const Segment> segment, Tensors inputs,
                      std::span<std::byte* const> addresses, std::vector<Context::LayerTime>* times) {
  slots_.clear();
  output_slots_.clear();
  slot_count_ = 0;
  for (size_t i = 0; i < inputs.size(); ++i)
    slots_[slot_count_++] = {inputs[i].type(), inputs[i].data() ? std::optional(inputs[i]) : std::nullopt, addresses[i],
                             Memory(Memory(), addresses[i])};
  while (true) {
    segment->plan ? run_plan(*segment, times) : interpret(*segment, times);
    if (segment->stage.last()) break;
    const std::vector<Tensor> answers = on_host(segment->stage.questions);
    const std::vector<int> live = segment->rest.live_slots();
    std::erase_if(slots_, [&](const auto& slot) { return !std::binary_search(live.begin(), live.end(), slot.first); });
    segment = segments.after(*segment, answers);
  }
  output_slots_ = segment->stage.output_slots;
}

std::vector<Tensor> SegmentWalk::outputs() { return on_host(output_slots_); }

void SegmentWalk::run_plan(const Segment& segment, std::vector<Context::LayerTime>* times) {
  std::vector<std::byte*> boundary;
  for (const int number : segment.stage.input_slots) {
    Slot& slot = slots_.at(number);
    if (!slot.address && slot.host) {
      GrowingBuffer& staging = free_buffer();
      slot.address = executor_.to_target(*slot.host, staging);
      if (slot.address != slot.host->data()) slot.memory = staging.memory();
    }
    boundary.push_back(slot.address);
  }
  for (const TensorType& type : segment.plan->schedule.outputs) {  // Each fills the next slot.
    GrowingBuffer& buffer = free_buffer();
    boundary.push_back(buffer.reserve(executor_.target(), executor_.queue(), type.bytes()));
    slots_[slot_count_++] = {type, std::nullopt, boundary.back(), buffer.memory()};
  }
  Runner& runner = executor_.bind(segment.plan, boundary);
  runner.enqueue();
  if (!times) return;
  const std::vector<double> seconds = runner.profile();
  for (size_t i = 0; i < seconds.size(); ++i) times->push_back({describe(segment.plan->steps[i]), seconds[i]});
}

void SegmentWalk::interpret(const Segment& segment, std::vector<Context::LayerTime>* times) {
  const std::vector<Tensor> inputs = on_host(segment.stage.input_slots);
  const auto start = std::chrono::steady_clock::now();
  for (const Tensor& output : planish::interpret(segment.stage.graph, inputs))
    slots_[slot_count_++] = {output.type(), output};
  if (!times) return;
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  if (LayerInfo layer = describe(segment); !layer.nodes.empty()) times->push_back({std::move(layer), spent.count()});
}

std::vector<Tensor> SegmentWalk::on_host(const std::vector<int>& slots) {
  std::vector<Tensor> tensors;
  for (const int number : slots) {
    Slot& slot = slots_.at(number);
    if (!slot.host) slot.host = executor_.to_host(slot.type, slot.memory);
    tensors.push_back(*slot.host);
  }
  return tensors;
}

GrowingBuffer& SegmentWalk::free_buffer() {
  for (GrowingBuffer& buffer : buffers_)
    if (buffer.memory().use_count() <= 1) return buffer;
  return buffers_.emplace_back();
}

}  // namespace planish
