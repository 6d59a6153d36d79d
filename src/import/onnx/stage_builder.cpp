#include "import/onnx/stage_builder.h"

#include <algorithm>
#include <utility>

#include "import/onnx/bounds.h"
#include "import/onnx/diagnosis.h"
#include "import/onnx/graph_error.h"
#include "import/onnx/limits.h"
#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

using Kind = Variable::Kind;

const std::optional<Constant>& constant_of(const Variable& variable) {
  return variable.value ? variable.value->constant : variable.constant;
}

// For a task that has run, and left nothing to a later one.
void require_outputs(const Task& task, std::span<const Variable> variables) {
  for (size_t i = 0; i < task.outputs.size(); ++i)
    if (task.outputs[i] != kAbsent && variables[task.outputs[i]].kind == Kind::kPending)
      fail("it lists {} outputs, but the op has no output {} here", task.outputs.size(), i);
}

// One node may unroll to many thousands, and may itself be in a loop.
void require_few_tensors(int64_t count) {
  if (count > work_limits.tensors)
    fail("with its loops unrolled the model has more than {} tensors, which is the limit", work_limits.tensors);
}

}  // namespace

StageBuilder::StageBuilder(Lowering::State state, Tensors answers) : state_(std::move(state)) {
  PLANISH_ASSERT(answers.size() == state_.questions.size() && (state_.first || !answers.empty()));
  std::unordered_map<int, Constant> answered;
  for (size_t i = 0; i < answers.size(); ++i) {
    Tensor copy(answers[i].type());
    copy.assign(answers[i]);
    answered.emplace(state_.questions[i], Constant(std::move(copy), false));
  }
  for (Variable& variable : state_.variables) {
    const auto answer = answered.find(variable.slot);
    if (answer == answered.end()) continue;
    PLANISH_ASSERT(answer->second.type() == variable.slot_type);
    variable.constant = answer->second;
    variable.slot = -1;
  }
  state_.fixed = state_.fixed && state_.first;
  state_.questions.clear();
  state_.asker = nullptr;
}

Stage StageBuilder::build() {
  if (std::exchange(state_.first, false)) {
    std::vector<Var> inputs;
    for (Var var = 0; var < state_.slot_count; ++var) {
      value_of(var);
      inputs.push_back(var);
    }
    state_.results = instantiate(model().graph, inputs, {});
    state_.tasks = std::exchange(queued_, {});
  }
  run_tasks();
  PLANISH_ASSERT(state_.tasks.empty() == state_.questions.empty());
  for (const Var result : state_.results) {
    settle(result, false);
    if (variable(result).length != kAbsent) ask(variable(result).length, variable(result).producer);
  }
  if (state_.questions.empty()) add_results();
  carry_over();
  graph().erase_unused();
  stage_.questions = state_.questions;
  return std::move(stage_);
}

Var StageBuilder::add_variable(Variable variable) {
  require_few_tensors(std::ssize(state_.variables));
  state_.variables.push_back(std::move(variable));
  return static_cast<Var>(state_.variables.size()) - 1;
}

Value* StageBuilder::value_of(Var var) {
  Variable& tensor = variable(var);
  if (tensor.kind != Kind::kTensor)
    fail("\"{}\" is {}, where a tensor is needed", tensor.name,
         tensor.kind == Kind::kSequence ? "a sequence" : "an empty optional");
  if (tensor.value) return tensor.value;
  if (tensor.constant) {
    tensor.value = graph().add_constant(*tensor.constant);
    tensor.value->name = tensor.name;
    return tensor.value;
  }
  Value*& input = slot_values_[tensor.slot];
  if (!input) {
    input = graph().add_input(std::string(tensor.name), tensor.slot_type);
    stage_.input_slots.push_back(tensor.slot);
    value_slots_[input] = tensor.slot;
  }
  return tensor.value = input;
}

std::vector<Var> StageBuilder::instantiate(const Graph& graph, std::span<const Var> inputs, const Task& parent) {
  if (inputs.size() != graph.inputs.size())
    fail("its subgraph \"{}\" takes {} inputs, but is given {}", graph.name, graph.inputs.size(), inputs.size());
  std::unordered_map<std::string_view, Var> vars(parent.captures.begin(), parent.captures.end());
  for (const auto& [name, constant] : graph.initializers)
    vars[name] = add_variable({.kind = Kind::kTensor, .name = name, .constant = constant});
  for (size_t i = 0; i < inputs.size(); ++i) vars[graph.inputs[i].name] = inputs[i];

  for (const Node* node : live_nodes(graph)) {
    Task task{.node = node, .rule = rule_for(*node)};
    for (const std::string& name : node->inputs) task.inputs.push_back(name.empty() ? kAbsent : vars.at(name));
    for (const Graph* subgraph : subgraphs_of(*node))
      for (const std::string& name : subgraph->captures) task.captures.emplace_back(name, vars.at(name));
    for (const std::string& name : node->outputs)
      task.outputs.push_back(name.empty() ? kAbsent : vars[name] = add_variable({.name = name}));
    queue(std::move(task));
  }
  std::vector<Var> outputs;
  for (const ValueInfo& output : graph.outputs) outputs.push_back(vars.at(output.name));
  return outputs;
}

void StageBuilder::run_tasks() {
  std::vector<Task> stack;
  const auto push = [&](std::vector<Task>& tasks) {
    stack.insert(stack.end(), std::make_move_iterator(tasks.rbegin()), std::make_move_iterator(tasks.rend()));
    tasks.clear();
  };
  for (push(state_.tasks); !stack.empty(); push(queued_)) {
    Task task = std::move(stack.back());
    stack.pop_back();
    if (watcher_) watcher_(task, false);
    const bool done = advance(task);
    if (watcher_) watcher_(task, true);
    if (!done) state_.tasks.push_back(std::move(task));
  }
}

// Runs the task if it can. If not, asks for the values that it lacks, even while other inputs are pending: they may
// arrive in the same stage.
bool StageBuilder::advance(Task& task) {
  bool pending = false;
  std::vector<Var> lacking;
  for (int i = 0; i < task.inputs.size() && i < task.rule.awaited; ++i) {
    if (task.inputs[i] == kAbsent) continue;
    settle(task.inputs[i], task.rule.needs_value(i));
    const Variable& input = variable(task.inputs[i]);
    pending = pending || input.kind == Kind::kPending;
    if (input.kind != Kind::kTensor) continue;
    if (input.length != kAbsent) lacking.push_back(input.length);
    if (task.rule.needs_value(i) && !constant_of(input)) lacking.push_back(task.inputs[i]);
  }
  if (!pending && lacking.empty()) {
    run(task);
    return true;
  }
  if (!pending && task.rule.padded && run_padded(task)) return true;
  for (const Var var : lacking) ask(var, task.node);
  return false;
}

// Cuts the padding off a tensor whose length is now known, and makes a constant of one that can have only one value.
void StageBuilder::settle(Var var, bool needs_value) {
  Variable& tensor = variable(var);
  if (tensor.kind != Kind::kTensor) return;
  if (tensor.length != kAbsent) {
    settle(tensor.length, true);
    const std::optional<Constant> length = constant_of(variable(tensor.length));
    if (!length) return;
    graph().set_origin({tensor.producer->name}, position_);
    const Wire whole(graph(), value_of(var));
    tensor.value = whole.slice(tensor.padded_axis, 0, length->tensor().integers()[0]).value();
    tensor.value->name = tensor.name;
    tensor.length = kAbsent;
    tensor.slot = -1;
    if (tensor.value->constant && !length->fixed())
      tensor.value = graph().add_constant(varying(*tensor.value->constant));
  }
  if (!needs_value || !tensor.value || tensor.value->constant) return;
  if (const std::optional<Tensor> proven = proven_tensor(tensor.value))
    tensor.value = graph().add_constant(Constant(*proven, fixed()));
}

void StageBuilder::ask(Var var, const Node* asker) {
  if (!state_.asker) state_.asker = asker;
  const int slot = slot_of(var);
  if (std::ranges::count(state_.questions, slot) == 0) state_.questions.push_back(slot);
}

// An axis of 0 or 1 could be mistaken for another, or be stretched.
bool StageBuilder::fits_padded(Var var) {
  if (var == kAbsent || variable(var).length == kAbsent) return true;
  const Value* value = value_of(var);
  if (variable(var).padded_axis >= value->rank()) return false;
  const int64_t extent = value->shape()[variable(var).padded_axis];
  return extent > 1 && extent <= kMaxPaddedExtent && value->count() > 0 && value->count() <= kMaxPaddedElements;
}

// On a copy of the task, as the rule may change it and then give up.
bool StageBuilder::run_padded(Task task) {
  const auto fit = [&](const std::vector<Var>& vars) {
    return std::ranges::all_of(vars, [&](Var var) { return fits_padded(var); });
  };
  if (!fit(task.inputs) || position_ + state_.tasks.size() >= work_limits.nodes) return false;
  OnnxNode node(*this, task);
  try {
    graph().set_origin({task.node->name}, ++position_);
    if (task.rule.padded(node) && fit(task.outputs)) {
      if (queued_.empty()) require_outputs(task, state_.variables);
      return true;
    }
  } catch (const Error&) {  // If the fault is real, it comes again, with the true shapes.
  }
  queued_.clear();
  for (const Var var : task.outputs)
    if (var != kAbsent) variable(var) = {.name = variable(var).name};
  return false;
}

void StageBuilder::run(Task& task) {
  OnnxNode node(*this, task);
  try {
    if (++position_ + state_.tasks.size() > work_limits.nodes)
      fail("with its loops unrolled the model has more than {} nodes, which is the limit", work_limits.nodes);
    graph().set_origin({task.node->name}, position_);
    task.rule.lower(node);
    require_few_tensors(graph().value_count());
    if (queued_.empty()) require_outputs(task, state_.variables);
  } catch (const Error& error) {
    throw GraphError(fmt::format("node \"{}\" ({}, opset {}): {}{}", task.node->name, task.node->op_type, node.opset(),
                                 error.what(), describe_inputs(task)));
  }
}

std::string StageBuilder::describe_inputs(const Task& task) {
  std::vector<Variable> inputs;
  for (const Var var : std::span(task.inputs).first(std::min<size_t>(task.inputs.size(), task.rule.awaited))) {
    if (var == kAbsent || variable(var).kind != Kind::kTensor || variable(var).name.empty()) continue;
    value_of(var);
    inputs.push_back(variable(var));
  }
  return diagnose(*task.node, inputs, state_);
}

int StageBuilder::slot_of(Var var) {
  const Variable& tensor = variable(var);
  if (!tensor.value) return tensor.slot;
  const auto known = value_slots_.find(tensor.value);
  return known != value_slots_.end() ? known->second : add_output(tensor.value);
}

int StageBuilder::add_output(Value* value) {
  graph().add_output(value);
  stage_.output_slots.push_back(state_.slot_count);
  return value_slots_[value] = state_.slot_count++;
}

void StageBuilder::add_results() {
  for (const Var result : std::exchange(state_.results, {})) {
    if (variable(result).kind != Kind::kTensor)
      fail("the output \"{}\" is not a tensor: sequences and optionals work only inside a model",
           variable(result).name);
    add_output(value_of(result));
  }
}

// Keeps only the variables that are still to be read, and moves their values into slots.
void StageBuilder::carry_over() {
  std::vector<Var> renumbered(state_.variables.size(), kAbsent);
  std::vector<Var> kept;
  const auto keep = [&](Var& var) {
    if (var == kAbsent) return;
    if (renumbered[var] == kAbsent) {
      renumbered[var] = static_cast<Var>(kept.size());
      kept.push_back(var);
    }
    var = renumbered[var];
  };
  for (Var& var : state_.results) keep(var);
  for (Task& task : state_.tasks) {
    for (Var& var : task.inputs) keep(var);
    for (Var& var : task.outputs) keep(var);
    for (auto& capture : task.captures) keep(capture.second);
  }

  std::vector<Variable> carried;
  while (carried.size() < kept.size()) {
    const Var var = kept[carried.size()];
    Variable& old = variable(var);
    for (Var& element : old.elements) keep(element);
    keep(old.length);
    if (old.value) {
      old.constant = old.value->constant;
      if (!old.constant) old.slot = slot_of(var);
      old.slot_type = std::exchange(old.value, nullptr)->type;
    }
    carried.push_back(std::move(old));
  }
  state_.variables = std::move(carried);
}

}  // namespace planish::onnx
