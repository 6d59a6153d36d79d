// Errors that lie with a node of the model, which `planish view` can point at.
#pragma once

#include "import/onnx/model.h"

namespace planish::onnx {

class GraphError : public Error {
 public:
  using Error::Error;

  // Only for a graph that never becomes a model, for its order or its types: it, and the positions of the node at
  // fault and then of the others that have a part in that.
  std::shared_ptr<const Graph> graph;
  std::vector<int> nodes;
};

// Throws `error` again with another message.
[[noreturn]] inline void fail_reworded(const Error& error, const std::string& message) {
  const auto* original = dynamic_cast<const GraphError*>(&error);
  if (!original) throw Error(message);
  GraphError reworded(message);
  reworded.graph = original->graph;
  reworded.nodes = original->nodes;
  throw std::move(reworded);
}

}  // namespace planish::onnx
