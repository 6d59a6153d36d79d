// Bisects a wrong result to one rewrite, with the references alone.
#pragma once

#include <functional>

#include "accuracy/deviation.h"
#include "import/onnx/lower.h"
#include "passes/optimize.h"

namespace planish::accuracy {

struct WrongRewrite {
  std::string rule;
  std::vector<std::string> nodes;
  double error = 0;  // Of the stage's results, once it is made.
};

using Optimizer = std::function<void(Graph& graph, Rewrites& rewrites)>;

// A rewrite that takes the results of a stage past the tolerance; nothing if they are within it after all rewrites.
std::optional<WrongRewrite> find_wrong_rewrite(onnx::Lowering lowering, Tensors inputs, double tolerance,
                                               const Optimizer& optimizer);

}  // namespace planish::accuracy
