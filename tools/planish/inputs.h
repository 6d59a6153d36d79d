// The tensors that `run`, `bench` and `verify` feed to a model.
#pragma once

#include "engine/blueprint.h"

namespace planish::cli {

// For each input in declared order, the tensors that the --input arguments give it, in their order; perhaps none.
std::vector<std::vector<Tensor>> load_inputs(const onnx::Model& model, std::span<const std::string> arguments);

using InputSet = std::vector<Tensor>;  // In declared order.

// Set k takes each input's k-th file, and an input that is given once is in every set. They are checked against the
// model, so that a wrong one is refused before the long work.
std::vector<InputSet> load_checked_sets(const Blueprint& blueprint, std::span<const std::string> arguments);

// Values that nearly any model accepts, the same each time: floats in [0, 1) and bytes over their whole range, as in a
// picture; true for a mask; and 0, which is in every table, for wider integers.
Tensor generate_input(const TensorType& type);

}  // namespace planish::cli
