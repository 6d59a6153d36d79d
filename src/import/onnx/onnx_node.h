// What a lowering sees of its node. It fails with the cause alone: the stage builder adds the node and its inputs.
#pragma once

#include "import/onnx/task.h"
#include "import/onnx/wire.h"

namespace planish::onnx {

class StageBuilder;

// Along `axis`, only the first `length` elements of a tensor are real.
struct Padding {
  int axis = 0;
  Wire length;  // An int64 scalar, from 0 to the tensor's extent.
};

class OnnxNode {
 public:
  OnnxNode(StageBuilder& builder, Task& task) : builder_(builder), task_(task) {}

  const Node& source() const { return *task_.node; }
  int64_t opset() const;  // Of the node's domain.
  const std::string& op_type() const { return task_.node->op_type; }

  int input_count() const { return static_cast<int>(task_.inputs.size()); }
  bool has_input(int index) const { return index < input_count() && task_.inputs[index] != kAbsent; }
  Wire input(int index) { return wire(input_var(index)); }
  std::optional<Wire> optional_input(int index);
  Wires inputs();

  // The value of an input that the rule lists as known, or that is a constant. If it is not fixed, neither are the
  // node's constant outputs.
  Tensor known(int index);
  Shape known_ints(int index) { return known(index).integers(); }
  int64_t known_int(int index);
  double known_real(int index);
  // A list that older opsets give as an attribute, and newer ones as an input.
  std::optional<Shape> ints_from(std::string_view attribute, int index);

  // Without a fallback, the attribute is required.
  bool has(std::string_view name) const { return task_.node->attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(std::string_view name, std::optional<float> fallback = std::nullopt) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = std::nullopt) const;
  // The position of a text attribute among `choices`, the first of which is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  Shape ints(std::string_view name, std::optional<Shape> fallback = std::nullopt) const;
  std::vector<float> reals(std::string_view name) const;        // Empty if absent.
  std::vector<std::string> texts(std::string_view name) const;  // Empty if absent.
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt) const;
  Constant tensor(std::string_view name) const;
  const Graph& subgraph(std::string_view name) const;

  // A constant that depends on no extent.
  Wire literal(const Constant& constant);
  // Constants that may depend on extents. As operands, they leave generated code the same for every shape.
  Wire table(Tensor tensor);
  Wire table(const TensorType& type, const std::function<double(int64_t index)>& element);
  Wire number(double value, DType dtype);
  Wire index(int64_t value);  // An int64 scalar.
  // The same, but never fixed: as an immediate, the number of a step would give each step kernels of its own.
  Wire varying_index(int64_t value);
  Wire iota(int64_t count, DType dtype = DType::kInt64);

  int output_count() const { return static_cast<int>(task_.outputs.size()); }
  bool wants(int index) const { return index < output_count() && task_.outputs[index] != kAbsent; }
  void set(int index, Wire result);  // Ignored unless the output is wanted.
  void set(Wire result) { set(0, result); }

  // For results whose length depends on data, and for the rules of padded.cpp. No other rule sees a padded input.
  void pad_outputs(const Padding& padding);  // Once they are set.
  std::optional<Padding> padding(int index) { return has_input(index) ? padding_of(input_var(index)) : std::nullopt; }
  std::optional<Padding> output_padding(int index) { return padding_of(task_.outputs[index]); }
  Wire output(int index) { return wire(task_.outputs[index]); }
  void substitute(int index, Wire input) { task_.inputs[index] = hold(input); }
  bool lower_plainly();  // False if it lacks the value of a known input.

  // For control flow, sequences, and ops that go on once a count is known.
  Var input_var(int index) const;
  const std::vector<Var>& input_vars() const { return task_.inputs; }
  const std::vector<Var>& output_vars() const { return task_.outputs; }
  const Variable& variable(Var var) const;
  Wire wire(Var var);
  Var hold(Wire wire);
  Var pending();
  void set(int index, Variable variable);
  std::vector<Var> expand(const Graph& graph, std::span<const Var> inputs);  // Returns its outputs, still pending.
  // Leaves outputs to a later task, for the same node. A rule that defers must see to all of its outputs.
  void defer(Rule rule, std::vector<Var> inputs, std::vector<Var> outputs);
  void forward(Var from, Var output);

 private:
  int root() const;
  std::optional<Padding> padding_of(Var var);
  template <class T>
  T attribute(std::string_view name, std::optional<T> fallback, std::string_view kind) const;

  StageBuilder& builder_;
  Task& task_;
  bool varying_ = false;  // Whether it read a known input that is not fixed.
};

// A count of elements that lowering itself will compute. Fails past the limit.
int64_t table_size(int64_t count);
// A count of steps that each add nodes of their own. Fails past the limit.
int64_t unrolled(int64_t steps);
// The same elements, but not fixed.
Constant varying(const Constant& constant);

}  // namespace planish::onnx
