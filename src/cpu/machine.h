// The CPU that a target runs on, and kernels as independent tasks for its threads.
#pragma once

#include <utility>

#include "backend/tactic.h"
#include "base/thread_pool.h"
#include "cpu/isa.h"

namespace planish::cpu {

struct Machine {
  explicit Machine(int threads);

  Isa isa;
  int64_t l2_bytes;  // Of one core.
  mutable ThreadPool pool;

  bool multiplies_pairs(const Step& step) const {
    return step.precision == Precision::kBf16 && isa >= Isa::kAvx512Bf16;
  }
  // How many tasks to cut a large step into, at least: enough that a thread that falls behind delays the others little.
  int64_t wanted_tasks() const { return pool.threads() == 1 ? 1 : 4 * pool.threads(); }
};

// What a task computes never depends on which thread runs it. Denormals are flushed while it runs.
class TaskKernel : public Kernel {
 public:
  int64_t scratch_bytes() const final;
  void run(Queue& queue, const Launch& launch) const final;

 protected:
  explicit TaskKernel(const Machine& machine) : machine_(machine) {}

  // For the constructor. `cycles` is a rough total, which decides whether other threads are worth waking.
  void set_tasks(int64_t tasks, int64_t cycles);
  // For the constructor: adds to each task's scratch, and returns the offset of the new part, aligned to a cache line.
  int64_t reserve(int64_t bytes);
  // A thread takes tasks in order, as a rule.
  int64_t tasks() const { return tasks_; }
  int64_t reserved() const { return thread_scratch_; }

  // For tasks that leave something in their scratch for the next: whether this thread's last one left anything else.
  static bool takes_up(std::byte* scratch, int64_t thing) { return std::exchange(held(scratch), thing) != thing; }
  static bool is_first_task(std::byte* scratch) { return held(scratch) < 0; }  // Of this thread; ask before takes_up().
  // Whether one thread takes both, unless it falls behind.
  bool go_together(int64_t task, int64_t later) const {
    return task * threads() / tasks_ == later * threads() / tasks_;
  }
  virtual void run_task(const Launch& launch, int64_t task, std::byte* scratch) const = 0;

 private:
  static int64_t& held(std::byte* scratch) { return reinterpret_cast<int64_t*>(scratch)[-1]; }
  int64_t scratch_pitch() const;
  int threads() const { return batch_ < tasks_ ? machine_.pool.threads() : 1; }

  const Machine& machine_;
  int64_t tasks_ = 0;
  int64_t batch_ = 1;  // The tasks that a thread takes at a time.
  int64_t thread_scratch_ = 0;
};

inline float* floats(std::byte* address) { return reinterpret_cast<float*>(address); }

}  // namespace planish::cpu
