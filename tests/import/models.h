// Short ways to write tiny ONNX models.
#pragma once

#include <gmock/gmock.h>

#include "import/onnx/model.h"

namespace planish::testing {

using Names = std::vector<std::string>;

inline onnx::Node node(std::string op, Names inputs, Names outputs, decltype(onnx::Node::attributes) attributes = {}) {
  std::string name = op + "_" + outputs[0];
  return {std::move(name), std::move(op), "", std::move(inputs), std::move(outputs), std::move(attributes)};
}

inline Tensor floats(const Shape& shape, const std::vector<double>& values) {
  return Tensor::from_doubles({DType::kFloat32, shape}, values);
}

inline Constant ints(const Shape& values) {
  return Constant(Tensor::from_integers({DType::kInt64, {std::ssize(values)}}, values));
}

// Its inputs are float32, of any shape.
inline onnx::Graph graph_of(const Names& inputs, std::vector<onnx::Node> nodes, const Names& outputs,
                            decltype(onnx::Graph::initializers) initializers = {}) {
  onnx::Graph graph{.initializers = std::move(initializers), .nodes = std::move(nodes)};
  for (const std::string& name : inputs) graph.inputs.push_back({name, DType::kFloat32});
  for (const std::string& name : outputs) graph.outputs.push_back({name});
  return graph;
}

inline onnx::Attribute subgraph(onnx::Graph graph) {
  sort_nodes(graph, false);
  return std::make_shared<const onnx::Graph>(std::move(graph));
}

inline onnx::Model model_of(onnx::Graph graph) { return {.graph = std::move(graph), .opsets = {{"", 17}}}; }

// The message of the Error that `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace planish::testing
