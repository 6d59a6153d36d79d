// A picture as the tensors that a detector's bare network takes.
#pragma once

#include "vision/image.h"
#include "vision/recipe.h"

namespace planish::vision {

// In declared order, made on the host. The picture fills the least batch that the network takes.
std::vector<Tensor> network_inputs(const Recipe& recipe, const Image& picture);

}  // namespace planish::vision
