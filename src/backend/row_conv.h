// Joins a convolution with the Pointwise step that alone reads its result and writes it out in another order, as a
// detector's head and its box decoding do. Apart, they would move the largest tensor of the network three times.
#pragma once

#include "backend/step.h"

namespace planish {

// Makes Convs with a `row_width`. Buffers from `first_private` on are not the caller's.
void join_row_convs(std::vector<Step>& steps, int first_private);

}  // namespace planish
