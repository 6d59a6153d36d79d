// Whether a device computes what the references do: one tactic of each family of kernels, on a tiny problem.
#pragma once

#include <cmath>

#include "backend/target.h"

namespace planish::accuracy {

struct KernelCheck {
  std::string op;
  std::string tactic;
  double error = NAN;   // Relative. NaN if it did not run.
  std::string problem;  // Empty if it is right.
};

// Fails only if nothing can be compiled.
std::vector<KernelCheck> check_kernels(Target& target);

}  // namespace planish::accuracy
