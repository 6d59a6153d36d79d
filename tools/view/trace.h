// What lowering makes of each tensor of a model, as far as it gets.
#pragma once

#include <unordered_map>

#include "engine/blueprint.h"
#include "import/onnx/lower.h"

namespace planish::view {

struct TensorFact {
  std::optional<TensorType> type;    // Unset for a sequence or an empty optional.
  std::optional<Constant> constant;  // If the model and the inputs' shapes decide its values.
  int bounded_axis = -1;             // Its extent depends on data, and `type` has the most that it can be.
  bool from_input = false;           // A path leads to it from an input of the model.
};

struct Trace {
  std::vector<onnx::InputSpec> inputs;  // Empty if their shapes are unknown.
  // By the name of a node, then of a tensor that it reads or writes. In a loop, those of the first trip.
  std::unordered_map<std::string, std::map<std::string, TensorFact, std::less<>>> facts;
  std::vector<std::vector<Tensor>> answers;  // To the questions of each stage that was passed.
  std::string asker;                         // The first node that made a shape or a branch depend on data.
  std::string stopped;                       // Why generated values led no further, which is not the model's fault.

  std::string problem;                   // Why the model cannot be built, or run on the given values.
  std::vector<std::string> unsupported;  // The nodes whose ops Planish lacks.
  std::string failed;                    // The node that could not be lowered.

  std::vector<TensorType> input_types() const;
};

// `values` has those of each input that were given, or is empty. Other inputs have the shapes of the first profile.
// Where shapes depend on data the model is run on the CPU, with generated values for those.
Trace trace_model(const Blueprint& blueprint, std::span<const std::optional<Tensor>> values = {});

// The given values, and generated ones for the rest.
std::vector<Tensor> input_values(std::span<const TensorType> types, std::span<const std::optional<Tensor>> given);

// Layers and traces know a node by its name, and ONNX lets those repeat. The second "conv" becomes "conv #2".
onnx::Model with_unique_names(onnx::Model model);

}  // namespace planish::view
