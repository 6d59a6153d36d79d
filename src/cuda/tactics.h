// The ways a GPU can run a step. Listing them needs no GPU.
#pragma once

#include "backend/target.h"
#include "cuda/gpu.h"
#include "cuda/programs.h"

namespace planish::cuda {

// It changes only how a kernel overlaps its neighbours, so only timing it inside the chain can choose one.
struct LaunchSetting {
  // CTAs that start early go wherever there is room beside the running kernel, often several to one SM while others get
  // none. Asking for over a third or half of an SM's shared memory spreads them.
  unsigned least_shared_bytes = 0;
  bool release_early = false;  // See Turn.
};

// A Tactic that does not yet belong to a device.
struct Candidate {
  std::string name;
  std::string source;
  uint32_t packed_inputs = 0;
  std::function<std::shared_ptr<const Kernel>(const Step& step, const Program& program, LaunchSetting setting,
                                              WeightStore& weights)>
      prepare;
  int spread_from = 0;  // If not 0, the shared memory of a kernel whose CTAs are worth spreading.
  LaunchSetting setting;
};

// As Target::tactics().
std::vector<Candidate> candidates(const Step& step, const TacticQuery& query, const Gpu& gpu);

}  // namespace planish::cuda
