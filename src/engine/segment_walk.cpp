#include "engine/segment_walk.h"

#include <chrono>

namespace planish {

void SegmentWalk::run(Segments& segments, std::shared_ptr<const Segment> segment, Tensors inputs,
                      std::span<std::byte* const> addresses, std::vector<Context::LayerTime>* times) {
  slots_.clear();
  output_slots_.clear();
  buffers_used_ = 0;
  for (size_t i = 0; i < inputs.size(); ++i) slots_.push_back({inputs[i].type(), inputs[i], addresses[i]});
  while (true) {
    segment->plan ? run_plan(*segment, times) : interpret(*segment, times);
    if (segment->stage.last()) break;
    segment = segments.after(*segment, on_host(segment->stage.questions));
  }
  output_slots_ = segment->stage.output_slots;
}

std::vector<Tensor> SegmentWalk::outputs() { return on_host(output_slots_); }

void SegmentWalk::run_plan(const Segment& segment, std::vector<Context::LayerTime>* times) {
  std::vector<std::byte*> boundary;
  for (const int number : segment.stage.input_slots) {
    Slot& slot = slots_[number];
    if (!slot.address && slot.host) slot.address = executor_.to_target(*slot.host, next_buffer());
    boundary.push_back(slot.address);
  }
  for (const TensorType& type : segment.plan->schedule.outputs) {  // Each fills the next slot.
    GrowingBuffer& buffer = next_buffer();
    boundary.push_back(buffer.reserve(executor_.target(), executor_.queue(), type.bytes()));
    slots_.push_back({type, std::nullopt, boundary.back(), buffer.memory()});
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
    slots_.push_back({output.type(), output});
  if (!times) return;
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  if (LayerInfo layer = describe(segment); !layer.nodes.empty()) times->push_back({std::move(layer), spent.count()});
}

std::vector<Tensor> SegmentWalk::on_host(const std::vector<int>& slots) {
  std::vector<Tensor> tensors;
  for (const int number : slots) {
    Slot& slot = slots_[number];
    if (!slot.host) slot.host = executor_.to_host(slot.type, slot.memory);
    tensors.push_back(*slot.host);
  }
  return tensors;
}

GrowingBuffer& SegmentWalk::next_buffer() {
  if (buffers_used_ == buffers_.size()) buffers_.emplace_back();
  return buffers_[buffers_used_++];
}

}  // namespace planish
