// The worker program, which does what might crash or hang: compiling kernels and trying tactics.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/child_process.h"

namespace planish {

using Message = std::vector<std::string>;

// $PLANISH_WORKER, else planish-worker beside this program or library. Empty if the variable is "none".
std::string worker_program();

// A running worker, which ends with this.
class Worker {
 public:
  // Fails if it cannot be started. `file` is a descriptor, for it to find by file_from_parent().
  explicit Worker(const char* job, int file = -1);

  void send(const Message& message) const;
  std::optional<Message> receive() const;  // Nothing once it has ended.
  // Then this says why: "hangs" or "crashes (Segmentation fault)".
  std::string fate();

 private:
  Descriptor socket_;
  std::optional<ChildProcess> process_;
};

// The worker's side. It ends when its parent is gone.
std::string file_from_parent();  // A path.
Message receive_from_parent();
void send_to_parent(const Message& message);

// While this lasts, a worker has so many seconds to live, or $PLANISH_WORKER_TIMEOUT. 0 is no limit.
class Deadline {
 public:
  explicit Deadline(double seconds);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();
};

}  // namespace planish
