// Joins Pointwise steps that each write a few columns of the same rows, as a detector's box decoding does. Apart, each
// would read and write parts of the same sectors of memory.
#pragma once

#include "backend/step.h"

namespace planish {

void join_columns(std::vector<Step>& steps);

}  // namespace planish
