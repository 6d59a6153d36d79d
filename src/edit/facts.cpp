#include "edit/facts.h"

#include <algorithm>

#include "import/onnx/lower.h"

namespace planish::edit {
namespace {

constexpr int64_t kMostGrowth = 1 << 20;  // Bytes by which a constant may exceed those that it comes from.
constexpr int kDeepestLoopTried = 3;      // Each level of loops multiplies the work.

Extents extents_of(const Shape& numbers) {
  Extents extents;
  for (const int64_t number : numbers) extents.push_back({number});
  return extents;
}

bool is_index(std::optional<DType> dtype) { return dtype == DType::kInt64 || dtype == DType::kInt32; }

// A backward slice that ends at the largest integer is empty by the standard, and runs to the start in ONNX Runtime.
bool is_disputed(const Facts& facts, const Node& node) {
  if (!is_op(node, "Slice")) return false;
  const Shape ends = facts.list(node, "", 2).value_or(Shape()), steps = facts.list(node, "", 4).value_or(Shape());
  for (size_t i = 0; i < std::min(ends.size(), steps.size()); ++i)
    if (steps[i] < 0 && (ends[i] == INT32_MAX || ends[i] == INT64_MAX)) return true;
  return false;
}

}  // namespace

std::optional<Shape> numbers_of(const Extents& extents) {
  Shape numbers;
  for (const Extent extent : extents) {
    if (!extent.known()) return std::nullopt;
    numbers.push_back(extent.number);
  }
  return numbers;
}

Fact Fact::of(const Constant& constant) {
  const TensorType& type = constant.type();
  Fact fact{type.dtype, extents_of(type.shape), constant};
  if (is_index(type.dtype) && type.count() <= Constant::kEagerElements)
    fact.elements = extents_of(constant.tensor().integers());
  return fact;
}

std::optional<TensorType> Fact::type() const {
  std::optional<Shape> numbers = dtype && shape ? numbers_of(*shape) : std::nullopt;
  if (!numbers) return std::nullopt;
  return TensorType{*dtype, *std::move(numbers)};
}

bool is_pure(const Node& node) {
  return node.domain.empty() && !node.op_type.starts_with("Random") && subgraphs_of(node).empty() &&
         !is_among(node.op_type, "Bernoulli Multinomial Dropout");
}

Facts::Facts(const Model& model) : opsets_(model.opsets), opset_(opsets_.emplace("", 1).first->second) {
  for (const auto& [name, constant] : model.graph.initializers) set(name, Fact::of(constant));
  for (const ValueInfo& input : model.graph.inputs) {
    Fact& fact = facts_[input.name] = {input.dtype};
    if (!input.shape) continue;
    fact.shape.emplace();
    for (const onnx::Dimension& axis : *input.shape) {
      fact.shape->push_back(axis.extent < 0 ? fresh() : Extent{axis.extent});
      if (axis.extent < 0) labels_[symbols_] = axis.symbol;
    }
  }
}

Facts Facts::of_all(Model model) {
  make_names_unique(model.graph);
  Facts facts(model);
  for (const Node& node : model.graph.nodes) facts.add(node);
  return facts;
}

const Fact& Facts::operator[](const std::string& name) const {
  static const Fact nothing;
  const auto found = facts_.find(name);
  return found == facts_.end() ? nothing : found->second;
}

const Fact& Facts::input(const Node& node, size_t index) const {
  return (*this)[index < node.inputs.size() ? node.inputs[index] : ""];
}

std::optional<Shape> Facts::list(const Node& node, std::string_view attribute, size_t input, Shape absent) const {
  if (input >= node.inputs.size() || node.inputs[input].empty()) return attribute_or(node, attribute, absent);
  const std::optional<Constant>& value = (*this)[node.inputs[input]].value;
  if (!value || value->type().count() > Constant::kEagerElements) return std::nullopt;
  return value->tensor().integers();
}

std::string Facts::label(Extent extent) const {
  return labels_.contains(extent.symbol) ? labels_.at(extent.symbol) : "";
}

// Where every operand's type is known, the node's own lowering is the rule, and its references compute constants.
std::optional<Facts::Results> Facts::lower(const Node& node, const Results& inputs) const {
  Model model{.opsets = opsets_};
  Node& only = model.graph.nodes.emplace_back(node);
  std::vector<onnx::InputSpec> specs;
  int64_t given = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (only.inputs[i].empty()) continue;
    const std::optional<TensorType> type = inputs[i].type();
    if (!type) return std::nullopt;
    if (inputs[i].value) {
      model.graph.initializers.emplace_back(only.inputs[i], *inputs[i].value);
      given += type->bytes();
    } else {
      model.graph.inputs.push_back({only.inputs[i], type->dtype});
      specs.push_back({*type});
    }
  }
  for (const std::string& name : node.outputs)
    if (!name.empty()) model.graph.outputs.push_back({name});
  const onnx::Stage stage = onnx::Lowering(model, specs).next();
  if (!stage.last()) return std::nullopt;

  // A quantised weight stays as it is: its Q and DQ say how to compute with it.
  const bool folds = is_pure(node) && !is_among(node.op_type, "QuantizeLinear DequantizeLinear DynamicQuantizeLinear");
  Results results(node.outputs.size());
  for (size_t i = 0, next = 0; i < results.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    const Value& value = *stage.graph.outputs()[next++];
    const bool fits = node.inputs.empty() || value.type.bytes() <= given + kMostGrowth;
    results[i] =
        folds && fits && value.constant ? Fact::of(*value.constant) : Fact{value.dtype(), extents_of(value.shape())};
  }
  return results;
}

// An op that only moves elements is run on their positions.
std::optional<Facts::Results> Facts::move_elements(const Node& node) const {
  if (!node.domain.empty() ||
      !is_among(node.op_type, "Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze"))
    return std::nullopt;
  Results inputs;
  Extents all;
  Node renamed = node;
  for (const std::string& name : node.inputs) {
    Fact& fact = inputs.emplace_back((*this)[name]);
    if (!name.empty()) renamed.inputs[inputs.size() - 1] = fmt::format("{}#{}", name, inputs.size());
    if (inputs.size() > 1 && node.op_type != "Concat") continue;
    if (!fact.elements || !fact.type()) return std::nullopt;
    Shape positions;
    for (const Extent element : *fact.elements) {
      positions.push_back(std::ssize(all));
      all.push_back(element);
    }
    fact = Fact::of(Constant(Tensor::from_integers(*fact.type(), positions)));
  }
  std::optional<Results> results = numbers_of(all) ? std::nullopt : lower(renamed, inputs);
  if (!results) return std::nullopt;
  for (Fact& result : *results) {
    result.value.reset();
    if (!result.elements) continue;
    for (Extent& element : *result.elements) element = all.at(element.number);
  }
  return results;
}

void Facts::add(const Node& node) {
  std::optional<Results> results;
  if (!subgraphs_of(node).empty()) {
    results = of_control_flow(node);
  } else if (is_disputed(*this, node)) {
    results = {Fact{input(node, 0).dtype}};
  } else {
    Results inputs;
    for (const std::string& name : node.inputs) inputs.push_back((*this)[name]);
    try {
      results = move_elements(node);
      if (!results) results = lower(node, inputs);
    } catch (const Error& error) {                // Planish may lack the op, or no run may reach it.
      const std::string_view why = error.what();  // The later lines would take the node's operands for inputs.
      if (depth_ == 0 && !node.outputs.empty()) faults_[node.outputs[0]] = why.substr(0, why.find('\n'));
    }
    try {
      if (!results && node.domain.empty()) results = apply_shape_rule(*this, node);
      if (results && node.domain.empty() && !results->at(0).value) follow_elements(*this, node, results->front());
    } catch (const Error&) {
    } catch (const std::out_of_range&) {  // The rules index with at(), as the model may be wrong.
    }
  }
  if (!results) results.emplace();
  results->resize(node.outputs.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Fact& fact = (*results)[i];
    if (!fact.type() || !is_index(fact.dtype)) fact.elements.reset();
    if (const auto numbers = fact.elements && !fact.value ? numbers_of(*fact.elements) : std::nullopt)
      fact = Fact::of(Constant(Tensor::from_integers(*fact.type(), *numbers)));
    if (!node.outputs[i].empty()) set(node.outputs[i], std::move(fact));
  }
}

Facts::Results Facts::of_outputs(const Graph& graph) {
  ++depth_;
  for (const Node& node : graph.nodes) add(node);
  --depth_;
  Results results;
  for (const ValueInfo& output : graph.outputs) results.push_back((*this)[output.name]);
  return results;
}

// The type of a tensor that may be either. Symbols past `outer_symbols` hold within one branch or trip only.
Fact Facts::common(const Fact& a, const Fact& b, int outer_symbols) {
  Fact both{a.dtype};
  if (!a.shape || a.rank() != b.rank()) return both;
  both.shape = a.shape;
  for (int i = 0; i < a.rank(); ++i)
    if (Extent& extent = (*both.shape)[i]; extent != (*b.shape)[i] || extent.symbol > outer_symbols) extent = fresh();
  return both;
}

void Facts::enter(const Node& node, const Graph& inner) {
  for (const auto& [name, constant] : inner.initializers) set(name, Fact::of(constant));
  for (const ValueInfo& input : inner.inputs) set(input.name, {});
  const size_t count = inner.inputs.size();
  if (is_op(node, "Scan") && count == node.inputs.size())
    for (size_t i = 0; i < count; ++i) set(inner.inputs[i].name, {input(node, i).dtype});
  if (!is_op(node, "Loop") || count < 2 || count != node.inputs.size() || inner.outputs.size() + 1 < count) return;

  // What a loop carries has the shape that it starts with, if a trip then gives that shape again.
  set(inner.inputs[0].name, {DType::kInt64});
  const auto carry = [&](bool with_shapes) {
    for (size_t i = 1; i < count; ++i)
      set(inner.inputs[i].name, {input(node, i).dtype, with_shapes ? input(node, i).shape : std::nullopt});
  };
  bool holds = depth_ < kDeepestLoopTried;
  if (holds) {
    carry(true);
    const Results next = of_outputs(inner);
    for (size_t i = 1; i < count; ++i) holds &= !input(node, i).shape || next[i - 1].shape == input(node, i).shape;
  }
  carry(holds);
}

Facts::Results Facts::of_control_flow(const Node& node) {
  const int outer_symbols = symbols_;
  std::vector<Results> all;
  for (const Graph* inner : subgraphs_of(node)) {
    enter(node, *inner);
    all.push_back(of_outputs(*inner));
  }
  Results results;
  if (is_op(node, "If") && all.size() == 2) {
    for (size_t i = 0; i < std::min(all[0].size(), all[1].size()); ++i)
      results.push_back(common(all[0][i], all[1][i], outer_symbols));
  } else if (is_op(node, "Loop")) {
    const Extent trips = fresh();
    for (size_t i = 1; i < all[0].size(); ++i) {
      const bool carried = i + 1 < node.inputs.size();
      Fact& fact = results.emplace_back(common(all[0][i], carried ? input(node, i + 1) : all[0][i], outer_symbols));
      if (carried || !fact.shape) continue;
      // With no trips there is no element to take the other extents from.
      const std::optional<Shape> limit = list(node, "", 0, {1}), first = list(node, "", 1, {1});
      if (!limit || !first || limit->size() != 1 || limit->front() < 1 || *first != Shape{1})
        for (Extent& extent : *fact.shape) extent = fresh();
      fact.shape->insert(fact.shape->begin(), trips);
    }
  }
  return results;
}

void declare(const Facts& facts, ValueInfo& info) {
  const Fact& fact = facts[info.name];
  if (!fact.dtype) return;
  info.dtype = fact.dtype;
  if (!fact.shape) return;
  if (!info.shape || info.shape->size() != fact.rank()) info.shape.emplace(fact.rank());
  for (int i = 0; i < fact.rank(); ++i) {
    const Extent extent = (*fact.shape)[i];
    onnx::Dimension& axis = (*info.shape)[i];
    if (extent.known()) axis.extent = extent.number;
    if (facts.is_of_input(extent)) axis.extent = -1;
    if (axis.symbol.empty()) axis.symbol = facts.label(extent);
  }
}

}  // namespace planish::edit
