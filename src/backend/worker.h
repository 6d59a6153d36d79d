// The worker program, which does what might crash or hang: compiling kernels and trying tactics.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace planish {

using Message = std::vector<std::string>;

// $PLANISH_WORKER, else planish-worker beside this program or library. Empty if the variable is "none".
std::string worker_program();

// A running worker, which ends with this.
class Worker {
 public:
  explicit Worker(const char* job);  // Fails if it cannot be started.
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void send(const Message& message) const;
  std::optional<Message> receive() const;  // Nothing once it has ended.
  // Then this says why: "hangs" or "crashes (Segmentation fault)".
  std::string fate();

 private:
  int socket_ = -1;
  int process_ = 0;
};

// The worker's side. It ends when its parent is gone.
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
