// From an ONNX model and concrete inputs to the core graph.
#pragma once

#include "import/onnx/model.h"
#include "ir/graph.h"

namespace planish::onnx {

// Fails with one error that lists every node whose op Planish lacks.
void require_supported(const Model& model);

// What lowering knows of one input.
struct InputSpec {
  TensorType type;
  bool fixed = true;  // Whether its shape is the same in every run; constants folded from it inherit this.
};

// `inputs` and the graph's inputs and outputs are in declared order. Errors name the user's node. Nodes that no output
// needs are gone. Constants keep their ids from one call to the next.
planish::Graph lower(const Model& model, std::span<const InputSpec> inputs);

}  // namespace planish::onnx
