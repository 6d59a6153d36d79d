#include "import/onnx/onnx_node.h"

#include <algorithm>
#include <numeric>

#include "import/onnx/limits.h"
#include "import/onnx/stage_builder.h"
#include "import/onnx/tensor_reader.h"

namespace planish::onnx {
namespace {

// A rule may read back its own output, and only inputs have been checked by then.
Var present(Var var) {
  if (var == kAbsent) fail("it leaves out an output that is not optional");
  return var;
}

}  // namespace

int64_t table_size(int64_t count) {
  if (count < 0 || count > work_limits.table_elements)
    fail("it needs a table of {} elements in memory, and the limit is {}", count, work_limits.table_elements);
  return count;
}

int64_t unrolled(int64_t steps) {
  if (steps > work_limits.trips) fail("it takes more than {} trips or steps, which is the limit", work_limits.trips);
  return steps;
}

Constant varying(const Constant& constant) {
  return Constant::derived(constant.type(), "varying", {constant, Constant(Tensor::zeros({}), false)},
                           [](Tensors sources) { return sources[0]; });
}

int64_t OnnxNode::opset() const {
  const auto& opsets = builder_.model().opsets;
  const auto entry = opsets.find(task_.node->domain);
  return entry == opsets.end() ? 1 : entry->second;
}

Var OnnxNode::input_var(int index) const {
  if (!has_input(index)) fail("input {} is missing (counting from 0)", index);
  return task_.inputs[index];
}

std::optional<Wire> OnnxNode::optional_input(int index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

Wires OnnxNode::inputs() {
  Wires wires = {input(0)};
  for (int i = 1; i < input_count(); ++i) wires.push_back(input(i));
  return wires;
}

Tensor OnnxNode::known(int index) {
  const std::optional<Constant>& constant = input(index).value()->constant;
  PLANISH_ASSERT(constant.has_value());
  table_size(constant->type().count());
  varying_ = varying_ || !constant->fixed();
  return constant->tensor();
}

int64_t OnnxNode::known_int(int index) {
  if (input(index).count() != 1) fail("input {} must be a single value", index);
  return known(index).integers()[0];
}

double OnnxNode::known_real(int index) {
  if (input(index).count() != 1) fail("input {} must be a single value", index);
  return known(index).doubles()[0];
}

std::optional<Shape> OnnxNode::ints_from(std::string_view attribute, int index) {
  if (has_input(index)) return known_ints(index);
  return has(attribute) ? std::optional(ints(attribute)) : std::nullopt;
}

template <class T>
T OnnxNode::attribute(std::string_view name, std::optional<T> fallback, std::string_view kind) const {
  const auto entry = task_.node->attributes.find(name);
  if (entry == task_.node->attributes.end()) {
    if (!fallback) fail("the attribute \"{}\" is missing", name);
    return *std::move(fallback);
  }
  if (const T* value = std::get_if<T>(&entry->second)) return *value;
  // Exporters of plugin nodes write a list of one for a number, and an integer for a float.
  if constexpr (std::is_arithmetic_v<T>) {
    if (const auto* value = std::get_if<int64_t>(&entry->second)) return static_cast<T>(*value);
    if (const auto* list = std::get_if<std::vector<T>>(&entry->second); list && list->size() == 1) return list->front();
  }
  fail("the attribute \"{}\" must be {}", name, kind);
}

int64_t OnnxNode::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return attribute(name, fallback, "an integer");
}

double OnnxNode::real(std::string_view name, std::optional<float> fallback) const {
  return attribute(name, fallback, "a float");
}

std::string OnnxNode::text(std::string_view name, std::optional<std::string> fallback) const {
  return attribute(name, std::move(fallback), "a string");
}

int OnnxNode::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string chosen = text(name, "");
  if (chosen.empty()) return 0;
  const auto* found = std::find(choices.begin(), choices.end(), chosen);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string listed;
  for (const std::string_view each : choices) listed += fmt::format("{}{}", listed.empty() ? "" : ", ", each);
  fail("the attribute \"{}\" is \"{}\", but must be one of: {}", name, chosen, listed);
}

Shape OnnxNode::ints(std::string_view name, std::optional<Shape> fallback) const {
  return attribute(name, std::move(fallback), "a list of integers");
}

std::vector<float> OnnxNode::reals(std::string_view name) const {
  return attribute(name, std::optional(std::vector<float>()), "a list of floats");
}

std::vector<std::string> OnnxNode::texts(std::string_view name) const {
  return attribute(name, std::optional(std::vector<std::string>()), "a list of strings");
}

DType OnnxNode::dtype(std::string_view name, std::optional<DType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : require_dtype(integer(name));
}

Constant OnnxNode::tensor(std::string_view name) const { return attribute<Constant>(name, std::nullopt, "a tensor"); }

const Graph& OnnxNode::subgraph(std::string_view name) const {
  return *attribute<std::shared_ptr<const Graph>>(name, std::nullopt, "a graph");
}

Wire OnnxNode::literal(const Constant& constant) { return {builder_.graph(), builder_.graph().add_constant(constant)}; }

Wire OnnxNode::table(Tensor tensor) { return literal(Constant(std::move(tensor), builder_.fixed())); }

Wire OnnxNode::table(const TensorType& type, const std::function<double(int64_t)>& element) {
  std::vector<double> values(table_size(type.count()));
  for (int64_t i = 0; i < values.size(); ++i) values[i] = element(i);
  return table(Tensor::from_doubles(type, values));
}

Wire OnnxNode::number(double value, DType dtype) { return table(Tensor::from_doubles({dtype, {}}, {&value, 1})); }

Wire OnnxNode::index(int64_t value) { return table(Tensor::from_integers({DType::kInt64, {}}, {&value, 1})); }

Wire OnnxNode::varying_index(int64_t value) {
  return literal(Constant(Tensor::from_integers({DType::kInt64, {}}, {&value, 1}), false));
}

Wire OnnxNode::iota(int64_t count, DType dtype) {
  const TensorType type{dtype, {count}};
  const auto compute = [type] {
    const Tensor indices({DType::kInt64, type.shape});
    const std::span<int64_t> elements = indices.as<int64_t>();
    std::iota(elements.begin(), elements.end(), 0);
    return indices.cast(type.dtype);
  };
  return literal(Constant(type, Digest::of("iota").with(to_string(type)), compute, builder_.fixed()));
}

void OnnxNode::set(int index, Wire result) {
  if (!wants(index)) return;
  if (result.rank() > kMaxRank) fail("its result has {} axes, and the limit is {}", result.rank(), kMaxRank);
  const bool varies = varying_ || (!builder_.fixed() && root() >= 0);
  if (const std::optional<Constant>& constant = result.value()->constant; varies && constant && constant->fixed())
    result = literal(varying(*constant));
  if (result.value()->name.empty()) result.value()->name = variable(task_.outputs[index]).name;
  set(index, {.kind = Variable::Kind::kTensor, .value = result.value()});
}

void OnnxNode::set(int index, Variable variable) {
  if (!wants(index)) return;
  Variable& output = builder_.variable(task_.outputs[index]);
  variable.name = output.name;
  variable.producer = task_.node;
  variable.root = root();
  output = std::move(variable);
}

void OnnxNode::pad_outputs(const Padding& padding) {
  const Var length = hold(padding.length);
  for (const Var var : task_.outputs) {
    if (var == kAbsent) continue;
    builder_.variable(var).length = length;
    builder_.variable(var).padded_axis = padding.axis;
  }
}

std::optional<Padding> OnnxNode::padding_of(Var var) {
  const Variable& tensor = variable(var);
  if (tensor.length == kAbsent) return std::nullopt;
  return Padding{tensor.padded_axis, wire(tensor.length)};
}

bool OnnxNode::lower_plainly() {
  for (int i = 0; i < input_count(); ++i)
    if (has_input(i) && task_.rule.needs_value(i) && !input(i).is_constant()) return false;
  task_.rule.lower(*this);
  return true;
}

int OnnxNode::root() const {
  for (const Var var : task_.inputs)
    if (var != kAbsent && variable(var).root >= 0) return variable(var).root;
  return -1;
}

const Variable& OnnxNode::variable(Var var) const { return builder_.variable(present(var)); }

Wire OnnxNode::wire(Var var) { return {builder_.graph(), builder_.value_of(present(var))}; }

Var OnnxNode::hold(Wire wire) {
  return builder_.add_variable(
      {.kind = Variable::Kind::kTensor, .value = wire.value(), .producer = task_.node, .root = root()});
}

Var OnnxNode::pending() { return builder_.add_variable(); }

std::vector<Var> OnnxNode::expand(const Graph& graph, std::span<const Var> inputs) {
  return builder_.instantiate(graph, inputs, task_);
}

void OnnxNode::defer(Rule rule, std::vector<Var> inputs, std::vector<Var> outputs) {
  builder_.queue({task_.node, rule, std::move(inputs), std::move(outputs), task_.captures});
}

void OnnxNode::forward(Var from, Var output) {
  const Rule copy{.lower = [](OnnxNode& n) { n.set(0, n.variable(n.input_var(0))); },
                  .padded = [](OnnxNode& n) { return n.lower_plainly(); }};
  builder_.queue({task_.node, copy, {from}, {output}});
}

}  // namespace planish::onnx
