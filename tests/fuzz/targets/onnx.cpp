// An ONNX file, through lowering and the passes.
#include <algorithm>

#include "base/generate.h"
#include "fuzz/target.h"
#include "import/onnx/lower.h"
#include "import/onnx/reader.h"
#include "import/onnx/writer.h"
#include "passes/optimize.h"

namespace planish::fuzz {
namespace {

constexpr int kMostStages = 6;
constexpr int64_t kMostElements = 1 << 12;  // That a graph which is run may read and write.

std::vector<onnx::InputSpec> inputs_of(const onnx::Model& model) {
  std::vector<onnx::InputSpec> specs;
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    onnx::InputSpec& spec = specs.emplace_back(onnx::InputSpec{{*input.dtype}});
    for (const onnx::Dimension& axis : input.shape.value_or(std::vector<onnx::Dimension>())) {
      const int64_t open = spec.type.shape.empty() ? 1 : 8;
      spec.type.shape.push_back(axis.extent < 0 ? open : axis.extent);
      spec.fixed = spec.fixed && axis.extent >= 0;
    }
  }
  return specs;
}

bool is_small(const Graph& graph) {
  int64_t elements = 0;
  const auto add = [&](const std::vector<Value*>& values) {
    for (const Value* value : values) elements = std::min(elements + value->count(), kMaxElements);
  };
  add(graph.inputs());
  add(graph.outputs());
  for (const Node* node : graph.sorted_nodes()) {
    add(node->inputs);
    add(node->outputs);
  }
  return elements <= kMostElements;
}

}  // namespace

void compile(const onnx::Model& model, const TensorRanges& ranges) {
  onnx::require_supported(model);
  const Quantization quantization{.support = {.convs = true}, .may_round = !ranges.empty(), .ranges = ranges};
  onnx::Lowering lowering(model, inputs_of(model));
  std::vector<Tensor> slots;
  const auto in_slots = [&](const std::vector<int>& numbers) {
    std::vector<Tensor> tensors;
    for (const int slot : numbers) tensors.push_back(slots.at(slot));
    return tensors;
  };
  std::vector<Tensor> answers;
  for (int number = 0; number < kMostStages; ++number) {
    onnx::Stage stage = lowering.next(answers);
    optimize(stage.graph, quantization);
    if (!is_small(stage.graph)) return;
    if (number == 0)
      for (const Value* input : stage.graph.inputs()) slots.push_back(generate_input(input->type));
    for (Tensor& output : interpret(stage.graph, in_slots(stage.input_slots))) slots.push_back(std::move(output));
    if (stage.last()) return;
    answers = in_slots(stage.questions);
  }
}

void read_onnx(std::string_view input) {
  const Bytes bytes{std::string(input)};
  const onnx::ExternalData itself = [&](const std::string& /*location*/) { return Bytes(bytes); };
  try {
    onnx::write_model(onnx::read_for_editing(bytes, "input.onnx", itself));
  } catch (const Error&) {  // The other reader may still take it.
  }
  compile(onnx::read_model(bytes, "input.onnx", itself));
}

}  // namespace planish::fuzz
