// The tensors that `run`, `bench` and `verify` feed to a model.
#pragma once

#include "base/generate.h"
#include "engine/blueprint.h"

namespace planish::cli {

// For each input in declared order, the tensors that the --input arguments give it, in their order; perhaps none.
std::vector<std::vector<Tensor>> load_inputs(const onnx::Model& model, std::span<const std::string> arguments);

using InputSet = std::vector<Tensor>;  // In declared order.

// The input's position and the file, of NAME=FILE or, for the only input, FILE.
std::pair<size_t, std::string> split_input(const onnx::Model& model, const std::string& argument);
// Set k takes each input's k-th tensor, and an input that has one is in every set.
std::vector<InputSet> sets_of(const onnx::Model& model, const std::vector<std::vector<Tensor>>& given,
                              std::string_view flag);
// Fails unless the blueprint takes such inputs.
void check_set(const Blueprint& blueprint, const InputSet& set);

// The sets of --input arguments, checked, so that a wrong one is refused before the long work.
std::vector<InputSet> load_checked_sets(const Blueprint& blueprint, std::span<const std::string> arguments);

}  // namespace planish::cli
