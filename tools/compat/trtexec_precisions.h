// From the types that trtexec's flags permit or demand to the precisions of an engine.
#pragma once

#include "compat/trtexec_flags.h"

namespace planish::cli {

// Warns of each flag that it cannot follow.
void choose_precisions(const TrtexecFlags& flags, bool on_gpu, Blueprint& blueprint);

}  // namespace planish::cli
