// A small pool: the caller works too, idle workers spin briefly and then sleep, and it survives fork().
#pragma once

#include <cstdint>
#include <memory>

namespace planish {

// The cores this process may use: its affinity mask, capped by a container's CPU quota.
int available_cores();

class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // The caller is one of them.
  ~ThreadPool();

  int threads() const;

  // Calls body(task, thread) for each task in [0, tasks) and waits. No two calls at once have the same
  // `thread`, which is below threads(). It allocates nothing, and rethrows the first exception. A caller that
  // finds the pool busy does its own tasks alone, as thread 0.
  template <class Body>
  void for_each(int64_t tasks, const Body& body) {
    run(tasks, &body,
        [](const void* state, int64_t task, int thread) { (*static_cast<const Body*>(state))(task, thread); });
  }

 private:
  struct Workers;
  void run(int64_t tasks, const void* state, void (*call)(const void*, int64_t, int));

  std::unique_ptr<Workers> workers_;
};

}  // namespace planish
