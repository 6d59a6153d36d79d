// Timing an engine as trtexec does: copies in, computing, and copies out, on several contexts at once.
#pragma once

#include "compat/trtexec_flags.h"

namespace planish::cli {

// One run of a batch. In milliseconds; the two moments count from the start of the warm-up.
struct Query {
  double start = 0;  // Of the copies in.
  double h2d = 0;
  double started = 0;  // Computing, which may have had to wait for the query before.
  double enqueue = 0;  // The host's part of it.
  double compute = 0;  // On the target's own clock.
  double computed = 0;
  double d2h = 0;

  double end() const { return computed + d2h; }
  double latency() const { return h2d + compute + d2h; }
};

struct Trace {
  int64_t warm_up_queries = 0;
  std::vector<Query> queries;  // At least one, by their start.

  double wall_seconds() const;
};

Trace trace_runs(const Engine& engine, Tensors inputs, const TrtexecFlags& flags);

}  // namespace planish::cli
