// The ways a GPU can run a step. Listing them needs no GPU.
#pragma once

#include "backend/target.h"
#include "cuda/gpu.h"
#include "cuda/programs.h"

namespace planish::cuda {

// A Tactic that does not yet belong to a device.
struct Candidate {
  std::string name;
  std::string source;
  uint32_t packed_inputs = 0;
  std::function<std::shared_ptr<const Kernel>(const Step& step, const Program& program, WeightStore& weights)> prepare;
};

// As Target::tactics().
std::vector<Candidate> candidates(const Step& step, const TacticQuery& query, const Gpu& gpu);

}  // namespace planish::cuda
