// Runs a schedule's kernels on one queue: directly the first time, and from recordings after that.
#pragma once

#include "backend/prepared_step.h"
#include "backend/schedule.h"

namespace planish {

// The memory that a run needs besides its inputs and outputs: the arena, then the kernels' scratch.
int64_t workspace_bytes(const Schedule& schedule, std::span<const PreparedStep> steps);

class Runner {
 public:
  // All three must outlive it. The steps are the schedule's, or some consecutive ones.
  Runner(const Schedule& schedule, std::span<const PreparedStep> steps, Queue& queue);

  // `boundary` has the inputs, then the outputs. Only the steps that touch a changed address are recorded again.
  void bind(std::span<std::byte* const> boundary, std::byte* workspace);
  void enqueue();
  void launch();  // Kernel by kernel, recording nothing.
  // The seconds that each step adds to a run.
  std::vector<double> profile();

 private:
  // Consecutive steps that can be recorded, or one that cannot.
  struct Stretch {
    size_t first = 0;
    size_t count = 0;
    std::unique_ptr<Recording> recording;
    std::vector<size_t> on_boundary;  // Counted from `first`.
  };

  void run_step(size_t index);
  EnqueueStep steps_from(size_t first);
  std::unique_ptr<Recording> record(size_t first, size_t count);

  const Schedule& schedule_;
  std::span<const PreparedStep> steps_;
  Queue& queue_;
  std::vector<Stretch> stretches_;
  std::vector<std::byte*> buffers_;
  std::vector<bool> moved_;  // For each boundary buffer, during bind().
  std::vector<std::byte*> addresses_;
  std::byte* workspace_ = nullptr;
  int runs_ = 0;  // Since the recordings were dropped; it stops at 2.
};

}  // namespace planish
