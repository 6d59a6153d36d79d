// A model at the level of ONNX: parsed once, and lowered for each set of input shapes.
#pragma once

#include <map>
#include <variant>

#include "ir/constant.h"

namespace planish::onnx {

// Fields of a message that mean nothing to Planish, such as doc strings, as they were serialised. They are kept only in
// a model that is read for editing, and are written back as they are.
using Verbatim = std::string;

struct Dimension {
  int64_t extent = -1;  // -1: not fixed.
  std::string symbol;
  Verbatim verbatim;
};

// A declared input or output. For an output, the type and shape are only hints.
struct ValueInfo {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;  // Unset: even the rank is unknown.
  Verbatim verbatim;
  Verbatim verbatim_type;  // All of the type, unless it is a tensor of a known dtype.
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
  Verbatim verbatim;
  bool unnamed = false;  // In a model read for editing: the name is made up, and is not written.
};

struct Graph {
  std::string name;
  std::vector<ValueInfo> inputs;  // Without those that have an initializer.
  std::vector<ValueInfo> outputs;
  std::vector<std::pair<std::string, Constant>> initializers;
  std::vector<Node> nodes;            // Each after those it reads.
  std::vector<std::string> captures;  // What it, or a graph inside it, reads from the graphs around it.
  // Only in a model read for editing:
  std::vector<ValueInfo> values;       // What it declares of its other tensors.
  std::vector<ValueInfo> overridable;  // The inputs that have an initializer.
  std::map<std::string, Verbatim> verbatim_initializers;
  Verbatim verbatim;
};

// Model-local functions are expanded as they are read, unless that is for editing.
struct Model {
  Graph graph;                                         // Each of its inputs has a dtype.
  std::map<std::string, int64_t, std::less<>> opsets;  // By domain.
  std::map<std::string, std::string> metadata;
  std::string producer;
  std::string producer_version;
  int64_t ir_version = 0;
  Verbatim verbatim;  // With the functions.
};

std::vector<const Graph*> subgraphs_of(const Node& node);
// Whether it, or a graph inside it, has an op that reads quantised numbers.
bool is_quantized(const Graph& graph);
// The tensors that a node reads: its inputs, then what its subgraphs capture.
std::vector<std::string_view> reads_of(const Node& node);
// The nodes that the graph's outputs depend on, in order.
std::vector<const Node*> live_nodes(const Graph& graph);
// Orders the nodes, moving as few as it can, and fills in `captures`; subgraphs must have been sorted already.
// Fails on a cycle, on a tensor with two sources and, in the main graph, on one with none.
void sort_nodes(Graph& graph, bool is_main);

}  // namespace planish::onnx
