// Chooses a tactic for each step: from what is known, by measuring, or by guessing.
#pragma once

#include "backend/schedule.h"
#include "backend/tuning_session.h"
#include "backend/weight_store.h"

namespace planish {

// Tactic names by step key.
using Winners = std::map<std::string, std::string>;

// How many were not timed, or only at the quick level.
int64_t count_guesses(const Winners& winners);

struct TuningRequest {
  bool dynamic = false;
  bool measure = true;  // If not, a step with no known winner takes its first tactic.
  Winners known;        // An engine's own; they come before the timing cache's.
  // The extents were computed from made-up inputs. Another device may round otherwise, and come to other steps.
  bool follows_data = false;
};

struct Tuning {
  std::vector<Tactic> tactics;  // For each step, compiled.
  Winners winners;              // To pass as `known` another time.
  int64_t timed = 0;
};

Tuning choose_tactics(TuningSession& session, WeightStore& weights, const Schedule& schedule,
                      const TuningRequest& request);

}  // namespace planish
