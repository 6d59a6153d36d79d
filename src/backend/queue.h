// Where one context's work goes: a CUDA stream, or the calling thread and a pool.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/dtype.h"

namespace planish {

// Memory of a target, aligned to 64 bytes at least. A GPU's addresses are never dereferenced on the host.
using Memory = std::shared_ptr<std::byte>;

// Enqueues the kernel of step number `index`.
using EnqueueStep = std::function<void(size_t index)>;

// Steps captured once and replayed as one launch, on the queue that recorded them.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
  // Captures one step again, after its addresses have changed. Replays already enqueued keep the old ones.
  virtual void patch(size_t index, const EnqueueStep& enqueue) = 0;
};

// Sums over two arrays that should be equal. Equal bits, or two NaNs, add nothing to `error`, and those that are not
// finite in the expected array nothing to `norm`; any other mismatch with a NaN or an infinity makes `error` infinite.
struct Difference {
  double error = 0;  // Of (found - expected)^2.
  double norm = 0;   // Of expected^2.
};

// Used by one thread at a time. Work runs in order, and may not have ended until synchronize().
class Queue {
 public:
  virtual ~Queue() = default;

  // Both return once the host memory may be reused or read.
  virtual void upload(std::byte* target, const std::byte* host, int64_t bytes) = 0;
  virtual void download(std::byte* host, const std::byte* source, int64_t bytes) = 0;
  virtual void synchronize() = 0;

  // Captures steps [0, count) without running them. Null on a target where replaying gains nothing.
  virtual std::unique_ptr<Recording> record(size_t count, const EnqueueStep& enqueue) = 0;

  // For the tuner and benchmarks.
  virtual double seconds(const std::function<void()>& enqueue) = 0;  // On the target's own clock; waits for the end.
  virtual void fill(std::byte* target, uint8_t value, int64_t bytes) = 0;
  // Floats uniform in [-1, 1), other types 0 or 1. The same seed gives the same elements.
  virtual void fill_random(std::byte* target, DType dtype, int64_t count, uint32_t seed) = 0;
  virtual Difference compare(const std::byte* found, const std::byte* expected, DType dtype, int64_t count) = 0;
};

}  // namespace planish
