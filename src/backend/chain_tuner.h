// Times tactics between their real neighbours.
#pragma once

#include "backend/schedule.h"
#include "backend/tuning_session.h"
#include "backend/weight_store.h"

namespace planish {

// On a GPU, the neighbours decide what is in the L2 cache and whether a kernel can start beside the one before it:
// the winners alone make a chain about 13% slower than need be (YOLOv5s, batch 1, H200). This tries each step's
// finalists in place, and keeps in `chosen` what is faster. It does nothing on a CPU, or in a quick tuning.
void tune_in_chain(TuningSession& session, Queue& queue, WeightStore& weights, const Schedule& schedule,
                   std::span<const std::vector<Tactic>> finalists, std::span<Tactic> chosen);

}  // namespace planish
