// The core graph: ops on tensors of concrete shapes.
#pragma once

#include <deque>
#include <optional>

#include "ir/constant.h"
#include "ir/op.h"

namespace planish {

struct Node;

// A graph input, a constant, or one output of a node. Its graph owns it.
struct Value {
  TensorType type;
  int id = 0;  // Below Graph::value_count().
  Node* producer = nullptr;
  std::optional<Constant> constant;
  std::vector<Node*> users;  // Once for each input that reads it.
  bool is_output = false;
  std::string name;  // The user's name for it, if it has one.

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  int rank() const { return type.rank(); }
  int64_t count() const { return type.count(); }
  // Whether nothing else can observe it.
  bool read_only_by(const Node* node) const;
};

struct Node {
  Op op;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<std::string> origins;  // The names of the user's nodes that it stands for.
  int position = 0;                  // Nodes run in this order where their dependencies allow.
  bool erased = false;

  Value* output() const { return outputs[0]; }
};

// The op that produces `value`, if it is a T.
template <class T>
const T* produced_by(const Value* value) {
  return value->producer ? value->producer->op.as<T>() : nullptr;
}

class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;

  Value* add_input(std::string name, TensorType type);
  Value* add_constant(Constant constant);
  // Infers the results. If every input is a constant they are constants too, and no node is added.
  std::vector<Value*> add_node(const Op& op, std::vector<Value*> inputs);
  Value* add(const Op& op, std::vector<Value*> inputs) { return add_node(op, std::move(inputs))[0]; }
  void add_output(Value* value);

  // Nodes added from now on stand for these nodes of the user's, at this position.
  void set_origin(std::vector<std::string> origins, int position);

  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  int value_count() const { return static_cast<int>(values_.size()); }
  // The nodes that are not erased, each after its producers.
  std::vector<Node*> sorted_nodes() const;

  // Makes every reader of `from` read `to`, which has the same type, and erases the nodes that leaves unused.
  void replace(Value* from, Value* to);
  void erase_unused();

 private:
  Value* add_value(TensorType type);
  static void erase_if_unused(Node* node);

  std::deque<Value> values_;
  mutable std::deque<Node> nodes_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::vector<std::string> origins_;
  int position_ = 0;
};

std::string to_string(const Graph& graph);  // A line a node.

// Runs the references, op by op.
std::vector<Tensor> interpret(const Graph& graph, Tensors inputs);

}  // namespace planish
