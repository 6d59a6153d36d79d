#include "engine/executor.h"

namespace planish {

std::byte* GrowingBuffer::reserve(Target& target, Queue& queue, int64_t bytes) {
  if (!memory_ || bytes > bytes_ || memory_.use_count() > 1) {
    queue.synchronize();
    memory_.reset();
    memory_ = target.allocate(bytes);
    bytes_ = bytes;
  }
  return memory_.get();
}

Runner& Executor::bind(const std::shared_ptr<const Plan>& plan, std::span<std::byte* const> boundary) {
  Running* running = runners_.find(plan.get());
  if (!running) {
    queue_->synchronize();  // The plan that makes way may still be running.
    running = &runners_.insert(plan.get(), {plan, Runner(plan->schedule, plan->steps, *queue_)});
  }
  running->runner.bind(boundary, workspace_.reserve(target_, *queue_, plan->workspace_bytes));
  return running->runner;
}

std::byte* Executor::to_target(const Tensor& tensor, GrowingBuffer& staging) const {
  if (target_.traits().host_memory && is_aligned(tensor.data())) return tensor.data();
  std::byte* address = staging.reserve(target_, *queue_, tensor.bytes());
  if (tensor.count() > 0) queue_->upload(address, tensor.data(), tensor.bytes());
  return address;
}

Tensor Executor::to_host(const TensorType& type, const Memory& memory) const {
  if (target_.traits().host_memory) return {type, memory};
  Tensor tensor(type);
  queue_->download(tensor.data(), memory.get(), type.bytes());
  return tensor;
}

}  // namespace planish
