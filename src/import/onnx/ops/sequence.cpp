// Sequences and optionals. They exist only during lowering, as lists of tensors; an optional with a value is that
// value.
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

using Kind = Variable::Kind;
using Vars = std::vector<Var>;

Vars elements(const OnnxNode& n, int index = 0) {
  const Variable& sequence = n.variable(n.input_var(index));
  if (sequence.kind != Kind::kSequence) fail("\"{}\" is not a sequence", sequence.name);
  return sequence.elements;
}

void set_elements(OnnxNode& n, Vars vars) { n.set(0, {.kind = Kind::kSequence, .elements = std::move(vars)}); }

// Input `index` as a position up to `last`, which is also the default.
int64_t position(OnnxNode& n, int index, const Vars& vars, int64_t last) {
  const auto length = static_cast<int64_t>(vars.size());
  const int64_t given = n.has_input(index) ? n.known_int(index) : last;
  const int64_t at = given < 0 ? given + length : given;
  if (at < 0 || at > last) fail("the position {} is out of range for a sequence of {}", given, length);
  return at;
}

void construct(OnnxNode& n) {
  for (int i = 0; i < n.input_count(); ++i) n.input(i);
  set_elements(n, n.input_vars());
}

void length(OnnxNode& n) { n.set(n.index(std::ssize(elements(n)))); }

void at(OnnxNode& n) {
  const Vars vars = elements(n);
  n.set(n.wire(vars[position(n, 1, vars, std::ssize(vars) - 1)]));
}

void insert(OnnxNode& n) {
  Vars vars = elements(n);
  vars.insert(vars.begin() + position(n, 2, vars, std::ssize(vars)), n.input_var(1));
  set_elements(n, std::move(vars));
}

void erase(OnnxNode& n) {
  Vars vars = elements(n);
  vars.erase(vars.begin() + position(n, 1, vars, std::ssize(vars) - 1));
  set_elements(n, std::move(vars));
}

void join(OnnxNode& n) {
  Wires parts;
  for (const Var var : elements(n)) parts.push_back(n.wire(var));
  n.set(n.flag("new_axis") ? stack(parts, n.integer("axis")) : concat(parts, n.integer("axis")));
}

void split(OnnxNode& n) {
  const Wire x = n.input(0);
  const int axis = x.axis(n.integer("axis", 0));
  const int64_t extent = x.extent(axis);
  const bool listed = n.has_input(1) && n.input(1).rank() > 0;
  Shape sizes = listed ? n.known_ints(1) : Shape();
  if (!listed) {
    const int64_t size = n.has_input(1) ? n.known_int(1) : 1;
    if (size < 1) fail("the size of a part is {}, but must be positive", size);
    sizes.assign(unrolled(extent / size), size);
    if (extent % size != 0) sizes.push_back(extent % size);
  }
  const bool keeps_axis = n.has_input(1) || n.flag("keepdims", true);
  Vars parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(n.hold(keeps_axis ? x.slice(axis, start, size) : x.pick(axis, start)));
    start += size;
  }
  if (start != extent) fail("parts of sizes {} do not add up to {}", to_string(sizes), extent);
  set_elements(n, std::move(parts));
}

void sequence_map(OnnxNode& n) {
  const Graph& body = n.subgraph("body");
  if (body.outputs.size() != n.output_count()) fail("its body does not have {} outputs", n.output_count());
  const size_t count = elements(n).size();
  std::vector<Vars> arguments(count, n.input_vars());
  for (int i = 0; i < n.input_count(); ++i) {
    if (n.variable(n.input_var(i)).kind != Kind::kSequence) continue;
    const Vars vars = elements(n, i);
    if (vars.size() != count) fail("its sequences differ in length: {} and {}", count, vars.size());
    for (size_t item = 0; item < count; ++item) arguments[item][i] = vars[item];
  }
  std::vector<Vars> results(n.output_count());
  for (const Vars& inputs : arguments) {
    const Vars outputs = n.expand(body, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(outputs[i]);
  }
  for (size_t i = 0; i < results.size(); ++i) n.defer({construct}, results[i], {n.output_vars()[i]});
}

bool has_value(const OnnxNode& n) { return n.has_input(0) && n.variable(n.input_var(0)).kind != Kind::kNone; }

void optional(OnnxNode& n) { n.set(0, n.has_input(0) ? n.variable(n.input_var(0)) : Variable{.kind = Kind::kNone}); }

void has_element(OnnxNode& n) { n.set(n.index(has_value(n) ? 1 : 0).cast(DType::kBool)); }

void get_element(OnnxNode& n) {
  if (!has_value(n)) fail("the optional is empty");
  optional(n);
}

}  // namespace

Operators sequence_operators() {
  return {
      {"SequenceEmpty", {construct}},
      {"SequenceConstruct", {construct}},
      {"SequenceLength", {length}},
      {"SequenceAt", {at, inputs_at(1)}},
      {"SequenceInsert", {insert, inputs_at(2)}},
      {"SequenceErase", {erase, inputs_at(1)}},
      {"ConcatFromSequence", {join}},
      {"SplitToSequence", {split, inputs_at(1)}},
      {"SequenceMap", {sequence_map}},
      {"Optional", {optional}},
      {"OptionalHasElement", {has_element}},
      {"OptionalGetElement", {get_element}},
  };
}

}  // namespace planish::onnx
