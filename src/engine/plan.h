// A graph compiled for inputs of certain shapes.
#pragma once

#include "backend/prepared_step.h"
#include "backend/schedule.h"
#include "engine/engine.h"

namespace planish {

// Immutable, and never moved: the prepared steps point into the schedule.
struct Plan {
  Schedule schedule;
  std::vector<PreparedStep> steps;
  int64_t workspace_bytes = 0;
};

LayerInfo describe(const PreparedStep& step);

}  // namespace planish
