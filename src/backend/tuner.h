// Chooses a tactic for each step: from what is known, by measuring, or by guessing.
#pragma once

#include "backend/timing_cache.h"
#include "backend/weight_store.h"

namespace planish {

struct TuningRequest {
  bool dynamic = false;
  bool measure = true;  // If not, a step with no known winner takes its first tactic.
  Winners known;        // An engine's own; they come before the timing cache's.
};

struct Tuning {
  std::vector<Tactic> tactics;  // For each step, compiled.
  Winners winners;              // To pass as `known` another time.
  int64_t timed = 0;
};

Tuning choose_tactics(Target& target, WeightStore& weights, const Schedule& schedule, const TuningRequest& request);

// Whether `tactic` agrees with the reference or, where that would take too long, with `plainest`. If not, says so.
bool check_tactic(Target& target, WeightStore& weights, const Step& step, const Tactic& tactic, const Tactic& plainest);

}  // namespace planish
