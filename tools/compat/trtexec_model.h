// The engine and the inputs that trtexec's flags ask for.
#pragma once

#include "compat/trtexec_flags.h"

namespace planish::cli {

// Says where it does other than the flags ask.
OpenModel open_for_trtexec(const TrtexecFlags& flags);
// In declared order, at the shapes to run.
std::vector<Tensor> inputs_for_trtexec(const TrtexecFlags& flags, const Engine& engine);

}  // namespace planish::cli
