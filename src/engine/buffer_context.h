// A context that runs on the caller's own memory and CUDA stream.
#pragma once

#include "backend/stream_queue.h"
#include "engine/segment_walk.h"

namespace planish {

// Dense, at any alignment. Memory that kernels cannot use in place goes through a copy.
struct CallerBuffer {
  std::byte* address = nullptr;
  int64_t bytes = 0;
  bool on_gpu = false;
};

// For one thread at a time. The engine must outlive it.
class BufferContext {
 public:
  explicit BufferContext(const Engine& engine);
  ~BufferContext();

  void set_shapes(std::span<const TensorType> inputs);
  // Where shapes depend on data, they are exact only after a run. Until then they are as declared, with -1 for unknown.
  const std::vector<TensorType>& output_types() const { return output_types_; }
  bool are_exact() const { return ran_ || first_->stage.last(); }

  // On a CUstream, or else the context's own. An output with no address stays here, and none is written unless all fit.
  void enqueue(std::span<const CallerBuffer> inputs, std::span<const CallerBuffer> outputs,
               std::optional<void*> stream);
  // From the last run, on its stream. For an output that had no address, or whose shape depends on data.
  void copy_output(size_t index, const CallerBuffer& buffer);
  void synchronize() { executor_.queue().synchronize(); }

 private:
  void declare_outputs();
  void check(const TensorInfo& tensor, const TensorType& type, const CallerBuffer& buffer) const;
  void check_outputs() const;
  bool is_usable(const CallerBuffer& buffer) const;
  std::byte* stage(size_t boundary, const TensorType& type);
  void copy(const CallerBuffer& target, const CallerBuffer& source, int64_t bytes);
  void on_stream(const std::function<void()>& work);
  void run();
  void run_plan();
  void run_segments();

  const Engine& engine_;
  Executor executor_;
  StreamQueue* const gpu_;  // Null on the CPU.
  SegmentWalk walk_{executor_};
  Segments* segments_ = nullptr;
  std::shared_ptr<const Segment> first_;
  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  std::span<const CallerBuffer> inputs_, outputs_;  // During enqueue().
  std::optional<void*> stream_;
  std::vector<GrowingBuffer> staging_;  // For the inputs, then the outputs, as is the next.
  std::vector<std::byte*> boundary_;
  std::vector<CallerBuffer> results_;
  bool ran_ = false;
  bool captured_ = false;  // A graph of the caller's holds the addresses of our memory.
};

}  // namespace planish
