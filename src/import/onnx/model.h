// A model at the level of ONNX: parsed once, and lowered for each set of input shapes.
#pragma once

#include <map>
#include <variant>

#include "ir/constant.h"

namespace planish::onnx {

struct Dimension {
  int64_t extent = -1;  // -1: not fixed.
  std::string symbol;
};

// A declared input or output. For an output, the type and shape are only hints.
struct ValueInfo {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;  // Unset: even the rank is unknown.
};

struct Graph;

using Attribute = std::variant<int64_t, float, std::string, Constant, std::shared_ptr<const Graph>,
                               std::vector<int64_t>, std::vector<float>, std::vector<std::string>>;

struct Node {
  std::string name;  // Never empty: the reader makes one up from the op and its first output.
  std::string op_type;
  std::string domain;               // Empty for ai.onnx.
  std::vector<std::string> inputs;  // An empty name is an optional input left out.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct Graph {
  std::string name;
  std::vector<ValueInfo> inputs;  // Without those that have an initializer.
  std::vector<ValueInfo> outputs;
  std::vector<std::pair<std::string, Constant>> initializers;
  std::vector<Node> nodes;  // Each after those it reads.
};

struct Model {
  Graph graph;                                         // Each of its inputs has a dtype.
  std::map<std::string, int64_t, std::less<>> opsets;  // By domain.
  std::map<std::string, std::string> metadata;
  std::string producer;
  int64_t ir_version = 0;
};

}  // namespace planish::onnx
