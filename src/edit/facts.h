// What holds of each tensor in every run that succeeds. Only the declarations of the model's inputs are believed, and
// not even that two axes with one name are equal. Extents are taken to fit in 32 bits.
#pragma once

#include "edit/graphs.h"

namespace planish::edit {

// A number, or one that varies. Equal symbols stand for equal numbers, which are never negative.
struct Extent {
  int64_t number = 0;
  int symbol = 0;

  bool known() const { return symbol == 0; }
  bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

std::optional<Shape> numbers_of(const Extents& extents);  // Unset unless all are known.

struct Fact {
  std::optional<DType> dtype;
  std::optional<Extents> shape;
  std::optional<Constant> value;
  std::optional<Extents> elements;  // Of a few integers, such as a shape.

  static Fact of(const Constant& constant);
  std::optional<TensorType> type() const;
  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }
};

// By name, so the names of a model must be unique across its graphs.
class Facts {
 public:
  // Of the main graph's inputs and weights; add() does the rest.
  explicit Facts(const Model& model);
  static Facts of_all(Model model);  // Any model.

  const Fact& operator[](const std::string& name) const;
  const Fact& input(const Node& node, size_t index) const;
  // A constant list that older opsets give as an attribute, or `absent` if it is left out. Unset if it varies.
  std::optional<Shape> list(const Node& node, std::string_view attribute, size_t input, Shape absent = {}) const;
  int64_t opset() const { return opset_; }

  void set(const std::string& name, Fact fact) { facts_[name] = std::move(fact); }
  void add(const Node& node);
  // Of the inputs and weights of one of a node's graphs.
  void enter(const Node& node, const Graph& inner);

  Extent fresh() { return {0, ++symbols_}; }
  std::string label(Extent extent) const;  // What an input calls it, if anything.
  bool is_of_input(Extent extent) const { return labels_.contains(extent.symbol); }
  // Why the operands of a node, all of known types, do not suit it. By its first output.
  const std::map<std::string, std::string>& faults() const { return faults_; }

 private:
  using Results = std::vector<Fact>;

  std::optional<Results> lower(const Node& node, const Results& inputs) const;
  std::optional<Results> move_elements(const Node& node) const;
  Results of_control_flow(const Node& node);
  Results of_outputs(const Graph& graph);
  Fact common(const Fact& a, const Fact& b, int outer_symbols);

  decltype(Model::opsets) opsets_;
  int64_t opset_;
  std::unordered_map<std::string, Fact> facts_;
  std::map<int, std::string> labels_;
  std::map<std::string, std::string> faults_;
  int symbols_ = 0;
  int depth_ = 0;
};

// Whether equal inputs give equal outputs, and nothing else happens.
bool is_pure(const Node& node);

// For standard ops, in shape_rules.cpp. Both may throw std::out_of_range on a node that cannot run.
// The outputs, where the operands' shapes are not all known.
std::vector<Fact> apply_shape_rule(Facts& facts, const Node& node);
// Adds what arithmetic on extents gives to the node's result.
void follow_elements(Facts& facts, const Node& node, Fact& result);

// Declares what is known of a tensor. Where nothing is, the declaration stays.
void declare(const Facts& facts, ValueInfo& info);

}  // namespace planish::edit
