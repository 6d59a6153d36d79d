// Which int8 layers cost the most accuracy, and how few must go back to floating point.
#pragma once

#include "accuracy/survey.h"
#include "engine/blueprint.h"

namespace planish::accuracy {

struct Sensitivity {
  std::vector<std::string> nodes;  // Of a layer.
  double error = 0;                // Of the outputs, when it alone is in integers.
};

// The layers that calibration has put in integers, the worst first. It runs a few of the samples on the CPU.
std::vector<Sensitivity> rank_integer_layers(const Blueprint& blueprint, std::span<const Sample> samples, int threads);

// With these layers in floating point.
Blueprint with_lifted(Blueprint blueprint, std::span<const Sensitivity> layers);

// A small count, at most `most`, of which `holds` is true; none if it is not even true of that. It asks about few: the
// answer is the least if more never harm.
std::optional<size_t> fewest_that_hold(size_t most, const std::function<bool(size_t count)>& holds);

}  // namespace planish::accuracy
