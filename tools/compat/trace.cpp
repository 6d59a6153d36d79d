#include "compat/trace.h"

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "compat/log.h"
#include "planish/interrupt.h"
#include "planish/timing.h"

namespace planish::cli {
namespace {

constexpr size_t kMostQueries = 10'000'000;  // Bounds the memory, for a tiny model.

void sleep_for(double ms) { std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(ms)); }

// A stream computes one query at a time. Where it has two contexts, one copies while the other computes.
class Tracer {
 public:
  Tracer(const Engine& engine, Tensors inputs, const TrtexecFlags& flags)
      : flags_(flags), inputs_(inputs), streams_(flags.streams) {
    const bool overlap =
        flags.transfers && flags.overlap && flags.idle_ms == 0 && !engine.target().traits().host_memory;
    for (int i = 0; i < flags.streams * (overlap ? 2 : 1); ++i) {
      Context& context = contexts_.emplace_back(engine);
      for (int run = 0; run < 2; ++run) context.run(inputs);  // The second records the launches.
    }
  }

  Trace run() {
    if (flags_.duration_s < 0) defer_interrupts();
    log_info("Starting inference");
    sleep_for(flags_.sleep_ms);
    clock_ = {};
    std::vector<std::future<void>> threads;
    for (size_t i = 0; i < contexts_.size(); ++i)
      threads.push_back(std::async(std::launch::async, [this, i] {
        while (add(query(contexts_[i], streams_[i % streams_.size()]))) sleep_for(flags_.idle_ms);
      }));
    for (std::future<void>& thread : threads) thread.get();
    std::ranges::sort(trace_.queries, {}, &Query::start);
    return std::move(trace_);
  }

 private:
  double now() const { return 1e3 * clock_.seconds(); }

  Query query(Context& context, std::mutex& stream) const {
    Query query{.start = now()};
    if (flags_.transfers) {
      context.set_inputs(inputs_);
      query.h2d = now() - query.start;
    }
    std::unique_lock turn(stream);
    query.started = now();
    query.compute = 1e3 * context.queue().seconds([&] {
      context.enqueue();
      query.enqueue = now() - query.started;
    });
    query.computed = now();
    turn.unlock();
    if (flags_.transfers) {
      context.outputs();
      query.d2h = now() - query.computed;
    }
    return query;
  }

  // Whether to go on.
  bool add(const Query& query) {
    const std::lock_guard lock(mutex_);
    if (query.start < flags_.warm_up_ms) {
      ++trace_.warm_up_queries;
      return true;
    }
    std::vector<Query>& queries = trace_.queries;
    const bool endless = flags_.duration_s < 0;
    if (endless && queries.size() >= kMostQueries) queries.clear();
    queries.push_back(query);
    if (endless) return !interrupted_;
    const bool long_enough = query.end() - queries.front().start >= 1e3 * flags_.duration_s;
    return queries.size() < kMostQueries && (!long_enough || queries.size() < flags_.iterations * streams_.size());
  }

  const TrtexecFlags& flags_;
  Tensors inputs_;
  const std::atomic<bool>& interrupted_ = catch_interrupts();
  std::vector<std::mutex> streams_;
  std::deque<Context> contexts_;
  Stopwatch clock_;
  std::mutex mutex_;
  Trace trace_;
};

}  // namespace

double Trace::wall_seconds() const {
  return (std::ranges::max(queries, {}, &Query::end).end() - queries.front().start) / 1e3;
}

Trace trace_runs(const Engine& engine, Tensors inputs, const TrtexecFlags& flags) {
  return Tracer(engine, inputs, flags).run();
}

}  // namespace planish::cli
