// One step alone, on random data with its real strides and offsets: how tactics are checked and timed.
#pragma once

#include "backend/prepared_step.h"
#include "backend/target.h"

namespace planish {

class Trial {
 public:
  // Runs `work`, in which the kernel runs and ends.
  using Guard = std::function<void(const PreparedStep& kernel, const std::function<void()>& work)>;

  // Computes the expected outputs with `baseline`. The others must outlive the trial.
  Trial(Target& target, Queue& queue, const Step& step, const PreparedStep& baseline, Guard guard = nullptr);

  // The largest relative L2 error of an output. Infinite if the kernel misses an element or writes outside them.
  double error(const PreparedStep& candidate);
  // The error that rounding explains, at the step's precision and storage types.
  double tolerance() const;
  // The time of one run, among `repeats` back to back.
  double seconds(const PreparedStep& candidate, int repeats);

 private:
  void guarded(const PreparedStep& prepared, const std::function<void()>& work) const;
  void run(const PreparedStep& prepared);
  void reserve_scratch(const PreparedStep& prepared);
  void compute(const PreparedStep& prepared, const std::vector<Memory>& outputs);

  // Operands that share one of the schedule's buffers share one here.
  struct Region {
    int buffer;
    DType dtype;
    int64_t count;
    bool written;
  };

  void randomize(std::byte* memory, const Region& region);

  Target& target_;
  Queue& queue_;
  const Step& step_;
  Guard guard_;
  std::vector<Region> regions_;
  std::vector<Memory> found_;     // For each region.
  std::vector<Memory> expected_;  // For each region; the same memory unless it is written.
  Memory scratch_;
  int64_t scratch_bytes_ = 0;
  std::vector<std::byte*> buffers_;
  std::vector<std::byte*> addresses_;
};

}  // namespace planish
