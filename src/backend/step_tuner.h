// Checks and times the tactics of one step, alone.
#pragma once

#include "backend/tuning_session.h"
#include "backend/weight_store.h"

namespace planish {

// The tactics that rank_tactics() tries: the front of the list, without variants of launch settings.
std::vector<Tactic> first_round(std::span<const Tactic> tactics, Effort effort);

// The names of the best few that are right, fastest first. None, if all are wrong. The last of `tactics` is the
// plainest, and must be compiled too.
std::vector<std::string> rank_tactics(TuningSession& session, Queue& queue, WeightStore& weights, const Step& step,
                                      std::span<const Tactic> tactics);

// Whether `tactic` agrees with the reference or, where that would take too long, with `plainest`. If not, says so.
// The verdict is cached, so that a warm build neither repeats a check nor forgets one.
bool check_tactic(TuningSession& session, WeightStore& weights, const Step& step, const Tactic& tactic,
                  const Tactic& plainest);

// The seconds after which trying these steps counts as a hang.
double patience(std::span<const PreparedStep> steps);

}  // namespace planish
