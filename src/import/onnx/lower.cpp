#include "import/onnx/lower.h"

#include <algorithm>

#include "import/onnx/stage_builder.h"

namespace planish::onnx {

Lowering::State initial_state(const Model& model, std::span<const InputSpec> inputs) {
  PLANISH_ASSERT(inputs.size() == model.graph.inputs.size());
  Lowering::State state{&model, std::make_shared<const std::vector<InputSpec>>(inputs.begin(), inputs.end())};
  for (const InputSpec& input : inputs) {
    const int slot = state.slot_count++;
    state.variables.push_back({.kind = Variable::Kind::kTensor,
                               .name = model.graph.inputs[slot].name,
                               .slot = slot,
                               .slot_type = input.type,
                               .root = slot});
    state.fixed = state.fixed && input.fixed;
  }
  return state;
}

Lowering::Lowering(const Model& model, std::span<const InputSpec> inputs)
    : state_(std::make_shared<const State>(initial_state(model, inputs))) {}

Stage Lowering::next(Tensors answers) {
  StageBuilder builder(*state_, answers);
  Stage stage = builder.build();
  state_ = std::make_shared<const State>(builder.take_state());
  return stage;
}

std::vector<int> Lowering::live_slots() const {
  std::vector<int> slots;
  for (const Variable& variable : state_->variables)
    if (variable.slot >= 0) slots.push_back(variable.slot);
  std::sort(slots.begin(), slots.end());
  return slots;
}

planish::Graph lower(const Model& model, std::span<const InputSpec> inputs) {
  StageBuilder builder(initial_state(model, inputs), {});
  Stage stage = builder.build();
  if (const Node* asker = builder.take_state().asker)
    fail("node \"{}\" ({}) makes a shape or a branch depend on the values of tensors, so the model is not one graph",
         asker->name, asker->op_type);
  return std::move(stage.graph);
}

std::vector<Tensor> run_stages(Lowering lowering, Tensors inputs, const StageRunner& run) {
  std::vector<Tensor> slots(inputs.begin(), inputs.end());
  const auto read = [&](const std::vector<int>& numbers) {
    std::vector<Tensor> tensors;
    tensors.reserve(numbers.size());
    for (const int slot : numbers) tensors.push_back(slots[slot]);
    return tensors;
  };
  for (Stage stage = lowering.next();; stage = lowering.next(read(stage.questions))) {
    std::vector<Tensor> outputs = run(std::move(stage.graph), read(stage.input_slots));
    if (stage.last()) return outputs;
    slots.insert(slots.end(), outputs.begin(), outputs.end());  // New slots are numbered in order.
  }
}

std::vector<Tensor> interpret(const Model& model, Tensors inputs) {
  std::vector<InputSpec> specs;
  for (const Tensor& input : inputs) specs.push_back({input.type()});
  return run_stages(Lowering(model, specs), inputs,
                    [](const planish::Graph& graph, Tensors given) { return planish::interpret(graph, given); });
}

}  // namespace planish::onnx
