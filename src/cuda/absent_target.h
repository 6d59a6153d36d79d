// A kind of GPU that is not in this machine, as a target to build for.
#pragma once

#include "backend/target.h"

namespace planish {

// It lists and compiles the tactics that such a GPU would. What it runs in their place is the reference, on the host,
// which is how a build reaches the later segments of a model whose shapes depend on data.
// `model` is the TargetTraits::model of the GPU to resemble, or empty for a typical one.
std::unique_ptr<Target> make_absent_cuda_target(const std::string& kind, const std::string& model);

}  // namespace planish
