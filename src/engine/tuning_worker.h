// Tuning in a worker program, so that a tactic that crashes or hangs cannot end the build.
//
// The worker builds the same engine from the same blueprint, says which tactic it is about to try, and sends back what
// it learns. If it dies, that tactic is struck off and another worker starts.
#pragma once

#include "backend/tuning_session.h"
#include "engine/blueprint.h"

namespace planish {

// For building `blueprint`, which must outlive the build. No worker starts until something has to be tried.
std::shared_ptr<TuningSession> make_tuning_session(Target& target, const Blueprint& blueprint,
                                                   const RuntimeOptions& options);

// The worker's side.
[[noreturn]] void serve_tuning();

}  // namespace planish
