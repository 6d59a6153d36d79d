// The rewrites that hold for every target.
#pragma once

#include <limits>

#include "ir/graph.h"

namespace planish {

// Returns how many rewrites it made. It stops after `limit`, so that a wrong answer can be bisected to one.
int64_t optimize(Graph& graph, int64_t limit = std::numeric_limits<int64_t>::max());

}  // namespace planish
