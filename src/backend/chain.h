// Light layers on large maps, joined into one step so that what passes between them can stay in a CPU's cache.
#pragma once

#include "backend/step.h"
#include "ir/window.h"

namespace planish {

// Each link is a 2-D Conv or Pool of float32 whose input 0 is all that the one before writes, dense and channels-last.
// The inputs are the first link's input 0 and then every link's other inputs. The output is the last link's.
struct Chain {
  static constexpr std::string_view kName = "Chain";
  static constexpr size_t kMostLinks = 7;  // Each window adds to the rows that two threads both compute.
  std::vector<Step> links;

  static const Window& window_of(const Step& link);
  std::string attributes() const;
  std::vector<TensorType> infer(Types inputs) const;
  void reference(Tensors inputs, Tensors outputs) const;
};

Step chain_of(std::vector<Step> links);
// Replaces the runs of steps that are worth it. Buffers from `first_private` on are not the caller's.
void join_chains(std::vector<Step>& steps, int first_private);

}  // namespace planish
