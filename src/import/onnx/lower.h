// From an ONNX model and concrete inputs to the core graph.
#pragma once

#include "import/onnx/model.h"
#include "ir/graph.h"

namespace planish::onnx {

// Fails with one error that lists every node whose op Planish lacks.
void require_supported(const Model& model);

// What lowering knows of one input.
struct InputSpec {
  TensorType type;
  bool fixed = true;  // Whether its shape is the same in every run; constants folded from it inherit this.
};

// All of a model that can be lowered before more of its values are known. Tensors pass between stages in numbered
// slots, each written once: the model's inputs are slots 0 to n-1, and every output of a stage fills a new one.
struct Stage {
  planish::Graph graph;           // It may have no nodes. An output may be an input, a constant or another output.
  std::vector<int> input_slots;   // For each input of the graph. The first stage has the model's, in declared order.
  std::vector<int> output_slots;  // For each output of the graph. The last stage has the model's, in declared order.
  // The slots whose values lowering needs to go on, such as a shape, a condition or a count. Each is a model input,
  // or an output of this stage or an earlier one. Only the last stage has none.
  std::vector<int> questions;

  bool last() const { return questions.empty(); }
};

// Lowers a model stage by stage. Equal inputs and answers give equal stages. A copy costs a pointer, and goes on
// independently. Errors name the user's node. Nodes that no output needs are gone, and constants keep their ids.
class Lowering {
 public:
  // `model` must outlive this and its copies. `inputs` are in declared order.
  Lowering(const Model& model, std::span<const InputSpec> inputs);

  // `answers` holds the value of each question of the stage before, and nothing at first. They are copied.
  Stage next(Tensors answers = {});
  // The slots that a later stage may still read, ascending.
  std::vector<int> live_slots() const;

  struct State;

 private:
  std::shared_ptr<const State> state_;
};

// The graph of a model that has one stage. Fails, naming the node that asks, on any other.
planish::Graph lower(const Model& model, std::span<const InputSpec> inputs);

// Has `run` compute each stage's outputs in turn, and returns the model's.
using StageRunner = std::function<std::vector<Tensor>(planish::Graph graph, Tensors inputs)>;
std::vector<Tensor> run_stages(Lowering lowering, Tensors inputs, const StageRunner& run);
// Runs every stage through the references.
std::vector<Tensor> interpret(const Model& model, Tensors inputs);

}  // namespace planish::onnx
