// The tensors that `run`, `bench` and `verify` feed to a model.
#pragma once

#include "base/generate.h"
#include "engine/blueprint.h"

namespace planish::cli {

// For each input in declared order, the tensors that the --input arguments give it, in their order; perhaps none.
std::vector<std::vector<Tensor>> load_inputs(const onnx::Model& model, std::span<const std::string> arguments);

using InputSet = std::vector<Tensor>;  // In declared order.

// Set k takes each input's k-th file, and an input that is given once is in every set. They are checked against the
// model, so that a wrong one is refused before the long work.
std::vector<InputSet> load_checked_sets(const Blueprint& blueprint, std::span<const std::string> arguments);

}  // namespace planish::cli
