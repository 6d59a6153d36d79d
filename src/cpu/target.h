// The CPU as a target.
#pragma once

#include "backend/target.h"

namespace planish {

// `threads` of 0 means available_cores().
std::unique_ptr<Target> make_cpu_target(int threads);

}  // namespace planish
