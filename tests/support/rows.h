// Steps of Norm and Attention around the edges of every target's tiles.
#pragma once

#include "support/steps.h"

namespace planish::testing {

std::vector<Step> norm_steps(Precision precision);
std::vector<Step> attention_steps(Precision precision);

}  // namespace planish::testing
