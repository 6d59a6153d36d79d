// The queue of a GPU, whose work can also go to a stream of the caller's.
#pragma once

#include <optional>

#include "backend/queue.h"

namespace planish {

class StreamQueue : public Queue {
 public:
  // What `work` enqueues goes to this CUstream, or else to the queue's own, after all that earlier calls enqueued.
  virtual void on_stream(std::optional<void*> stream, const std::function<void()>& work) = 0;
  // Within on_stream(): the caller is capturing its stream into a graph. Nothing may then wait, or be replayed.
  virtual bool is_captured() const = 0;
  virtual void copy(std::byte* target, const std::byte* source, int64_t bytes) = 0;  // Within the device.
};

}  // namespace planish
