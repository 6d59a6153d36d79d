#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <cstring>
#include <exception>
#include <fstream>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/math.h"

namespace planish {
namespace {

// Longer than the gap between two layers of a network, and than waking a sleeping thread takes.
constexpr std::chrono::microseconds kSpinTime(200);

// Grows in the child of each fork(), where only the forking thread lives on.
std::atomic<uint32_t> process_epoch = 1;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// A word to wait on. Unlike a mutex or a condition variable, it holds nothing that a fork could leave locked.
struct alignas(64) Signal {
  std::atomic<uint32_t> value = 0;
  std::atomic<uint32_t> sleepers = 0;

  void wait_while(uint32_t old) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int i = 0; i < 128; ++i, relax())
        if (value != old) return;
      sched_yield();  // The thread that we wait for may need this core.
    } while (std::chrono::steady_clock::now() < deadline);
    ++sleepers;
    while (value == old) syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, old, nullptr, nullptr, 0);
    --sleepers;
  }

  void wake() {
    if (sleepers > 0) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
};

// In whole cores, from cgroup v2 or else v1; 0 if there is no quota.
int64_t cpu_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

int available_cores() {
  cpu_set_t mask;
  const int64_t cores =
      sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  const int64_t quota = cpu_quota();
  return static_cast<int>(std::max<int64_t>(1, quota > 0 ? std::min(cores, quota) : cores));
}

// The caller opens a job, and closes it once every task is taken. It then waits only for the workers that came in
// meanwhile, so one that is slow to wake delays nobody.
struct ThreadPool::Workers {
  static constexpr uint32_t kOpen = 1U << 31;

  // Each thread starts on a range of its own, so that successive layers find their rows in its cache.
  struct alignas(64) Seat {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    Workers* workers = nullptr;
  };

  Signal jobs;    // Counts them.
  Signal inside;  // kOpen, plus the number of workers in the job.
  std::vector<Seat> seats;
  std::vector<pthread_t> handles;
  uint32_t started_in = 0;            // The process epoch in which `handles` are threads.
  std::atomic<uint32_t> busy_in = 0;  // The process epoch of the caller that holds the pool; 0 if none does.
  std::atomic<bool> stopping = false;

  const void* state = nullptr;
  void (*call)(const void*, int64_t, int) = nullptr;
  std::atomic<bool> failed = false;
  std::exception_ptr error;

  explicit Workers(int threads) : seats(threads) {}

  // Returns 0, or the error number of the thread that could not be started. The others do its share.
  int start() {
    started_in = process_epoch;
    handles.clear();
    jobs.sleepers = inside.sleepers = inside.value = 0;
    for (size_t i = 1; i < seats.size(); ++i) {
      seats[i].workers = this;
      pthread_t handle{};
      if (const int code = pthread_create(&handle, nullptr, serve, &seats[i])) return code;
      handles.push_back(handle);
    }
    return 0;
  }

  static void* serve(void* argument) {
    const auto* seat = static_cast<Seat*>(argument);
    Workers& self = *seat->workers;
    while (true) {
      const uint32_t job = self.jobs.value;
      if (self.stopping) return nullptr;
      if (self.enter()) {
        self.work(static_cast<int>(seat - self.seats.data()));
        if (--self.inside.value == 0) self.inside.wake();
      }
      self.jobs.wait_while(job);
    }
  }

  bool enter() {
    uint32_t seen = inside.value;
    while ((seen & kOpen) != 0)
      if (inside.value.compare_exchange_weak(seen, seen + 1)) return true;
    return false;
  }

  void work(int thread) {
    try {
      for (size_t i = 0; i < seats.size(); ++i) {
        Seat& seat = seats[(thread + i) % seats.size()];
        while (seat.next < seat.end && !failed)
          if (const int64_t task = seat.next++; task < seat.end) call(state, task, thread);
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }

  std::exception_ptr share(int64_t tasks) {
    if (started_in != process_epoch) start();
    const auto count = static_cast<int64_t>(seats.size());
    for (int64_t i = 0; i < count; ++i) {
      seats[i].next.store(ceil_div(tasks * i, count), std::memory_order_relaxed);
      seats[i].end = ceil_div(tasks * (i + 1), count);
    }
    failed = false;
    inside.value = kOpen;
    ++jobs.value;
    jobs.wake();
    work(0);
    for (uint32_t left = inside.value -= kOpen; left != 0; left = inside.value) inside.wait_while(left);
    return std::exchange(error, nullptr);
  }
};

ThreadPool::ThreadPool(int threads) : workers_(std::make_unique<Workers>(std::max(threads, 1))) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++process_epoch; });
  if (const int code = workers_->start())
    notice(fmt::format("only {} of {} threads could be started ({}); ask for fewer", workers_->handles.size() + 1,
                       threads, std::strerror(code)));
}

ThreadPool::~ThreadPool() {
  if (workers_->started_in != process_epoch) return;
  workers_->stopping = true;
  ++workers_->jobs.value;
  workers_->jobs.wake();
  for (const pthread_t handle : workers_->handles) pthread_join(handle, nullptr);
}

int ThreadPool::threads() const { return static_cast<int>(workers_->seats.size()); }

void ThreadPool::run(int64_t tasks, const void* state, void (*call)(const void*, int64_t, int)) {
  const uint32_t epoch = process_epoch;
  if (tasks <= 1 || threads() == 1 || workers_->busy_in.exchange(epoch) == epoch) {
    for (int64_t task = 0; task < tasks; ++task) call(state, task, 0);
    return;
  }
  workers_->state = state;
  workers_->call = call;
  const std::exception_ptr error = workers_->share(tasks);
  workers_->busy_in = 0;
  if (error) std::rethrow_exception(error);
}

}  // namespace planish
