#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/error.h"

namespace planish {
namespace {

bool runs_each_task_once(ThreadPool& pool, int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  std::vector<std::atomic<int>> users(pool.threads());
  pool.for_each(tasks, [&](int64_t task, int thread) {
    runs[task] += ++users.at(thread);
    --users[thread];
  });
  return std::all_of(runs.begin(), runs.end(), [](const std::atomic<int>& count) { return count == 1; });
}

// Returns only if all the pool's threads are in a task at once.
void meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  pool.for_each(pool.threads(), [&](int64_t, int) {
    for (++arrived; arrived < pool.threads();) std::this_thread::yield();
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    meet(pool);
    for (const int64_t tasks : {0, 1, 2, 7, 1000}) EXPECT_TRUE(runs_each_task_once(pool, tasks));
  }
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int i = 0; i < 200; ++i) EXPECT_TRUE(runs_each_task_once(pool, 50));
  };
  const std::jthread other(call);
  call();
}

TEST(ThreadPool, RethrowsAndCarriesOn) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.for_each(100, [](int64_t task, int) { PLANISH_ASSERT(task != 70); }), std::exception);
  EXPECT_TRUE(runs_each_task_once(pool, 100));
}

TEST(ThreadPool, HasWorkersAfterFork) {
  ThreadPool pool(3);
  meet(pool);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet(pool);
    _exit(runs_each_task_once(pool, 100) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace planish
