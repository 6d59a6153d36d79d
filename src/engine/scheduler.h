// From a fused graph to steps over planned memory.
#pragma once

#include "backend/schedule.h"
#include "engine/precisions.h"

namespace planish {

// Keeps the promises of step.h, adding copies where it must. `pixel_alignment` is in bytes. `regroup` may join
// steps before their memory is planned.
Schedule make_schedule(const Graph& graph, const Precisions& precisions, int64_t pixel_alignment,
                       const std::function<void(Schedule&)>& regroup = {});

}  // namespace planish
