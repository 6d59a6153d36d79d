// PLANISH_CUDA_AS, by which one GPU runs, checks and times the paths of other GPUs and of older drivers.
#pragma once

#include "cuda/gpu.h"

namespace planish::cuda {

// The newest version of the driver whose calls may be used.
int newest_driver_allowed();
// Gives the GPU the kind and the limits that the variable asks for, if it is set. Fails if it cannot have them.
void apply_stand_in(Gpu& gpu);

}  // namespace planish::cuda
