// Joins a convolution with the Pointwise step that alone reads its result and writes it out in another order, as a
// detector's head and its box decoding do. Apart, they would move the largest tensor of the network three times.
#pragma once

#include <functional>

#include "backend/schedule.h"

namespace planish {

// Makes Convs with a `row_width`, where those are `allowed`. The steps that they replace become the schedule's spares.
void join_row_convs(Schedule& schedule, const std::function<bool(const Step&)>& allowed);

}  // namespace planish
