// A CUDA stream as a queue, and CUDA graphs as its recordings.
#pragma once

#include "backend/stream_queue.h"
#include "cuda/kernels/base.h"
#include "cuda/programs.h"

namespace planish::cuda {

struct LaunchShape {
  Dim3 grid;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  bool release_early = false;  // See Turn.
};

// A kernel may start while the one before it is still running; see begin_turn() in kernels/element.cuh.
class CudaQueue final : public StreamQueue {
 public:
  CudaQueue(Device device, std::shared_ptr<Programs> programs);

  // A kernel takes a Turn and one struct. It touches no memory but weights and the operands of `step`.
  void launch(const Program& program, const LaunchShape& shape, void* params, const Step& step, const Launch& operands);
  const Device& device() const { return device_; }
  Stream stream() const { return stream_; }

  void on_stream(std::optional<void*> stream, const std::function<void()>& work) override;
  bool is_captured() const override { return captured_; }
  void copy(std::byte* target, const std::byte* source, int64_t bytes) override;
  void upload(std::byte* target, const std::byte* host, int64_t bytes) override;
  void download(std::byte* host, const std::byte* source, int64_t bytes) override;
  void synchronize() override;
  std::unique_ptr<Recording> record(size_t count, const EnqueueStep& enqueue) override;
  double seconds(const std::function<void()>& enqueue) override;
  void fill(std::byte* target, uint8_t value, int64_t bytes) override;
  void fill_random(std::byte* target, DType dtype, int64_t count, uint32_t seed) override;
  Difference compare(const std::byte* found, const std::byte* expected, DType dtype, int64_t count) override;

 private:
  class Graph;

  void launch_on(Stream stream, const Program& program, const LaunchShape& shape, Turn turn, void* params) const;
  void require_not_captured() const;
  void launch_helper(const std::string& source, void* params);

  const Device device_;
  const std::shared_ptr<Programs> programs_;
  const Owned<Stream> own_stream_;
  Stream stream_ = own_stream_.get();
  Owned<Event> done_;  // Follows the work of the last on_stream(), whose stream may be gone by now.
  bool captured_ = false;
  const Owned<Event> start_;
  const Owned<Event> stop_;
  Memory partial_sums_;
  bool odd_ = false;
  Graph* diverted_to_ = nullptr;  // While a graph is being built or patched.
};

// The kernels behind fill_random() and compare().
std::string fill_random_source();
std::string compare_source();

}  // namespace planish::cuda
