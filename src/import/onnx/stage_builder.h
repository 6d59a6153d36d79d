// Builds one stage: runs every task that it can, and carries over what the rest will need.
#pragma once

#include <unordered_map>

#include "import/onnx/task.h"

namespace planish::onnx {

Lowering::State initial_state(const Model& model, std::span<const InputSpec> inputs);

class StageBuilder {
 public:
  // Called before a task is tried, and once more unless that fails.
  using Watcher = std::function<void(const Task& task, bool after)>;

  StageBuilder(Lowering::State state, Tensors answers);
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }
  Stage build();
  // After build(): where the next stage starts.
  Lowering::State take_state() { return std::move(state_); }

  // The rest is for OnnxNode.
  const Model& model() const { return *state_.model; }
  planish::Graph& graph() { return stage_.graph; }
  bool fixed() const { return state_.fixed; }
  Var add_variable(Variable variable = {});
  Variable& variable(Var var) { return state_.variables[var]; }
  Value* value_of(Var var);  // Of a tensor.
  // Queued tasks run next, in the order given.
  void queue(Task task) { queued_.push_back(std::move(task)); }
  // Queues an instance of `graph`, and returns its outputs.
  std::vector<Var> instantiate(const Graph& graph, std::span<const Var> inputs, const Task& parent);

 private:
  void run_tasks();
  bool advance(Task& task);
  void settle(Var var, bool needs_value);
  void ask(Var var, const Node* asker);
  bool fits_padded(Var var);
  bool run_padded(Task task);
  void run(Task& task);
  std::string describe_inputs(const Task& task);
  int slot_of(Var var);
  int add_output(Value* value);
  void add_results();
  void carry_over();

  Lowering::State state_;
  Stage stage_;
  Watcher watcher_;
  std::vector<Task> queued_;
  std::unordered_map<int, Value*> slot_values_;
  std::unordered_map<const Value*, int> value_slots_;
  int position_ = 0;
};

}  // namespace planish::onnx
