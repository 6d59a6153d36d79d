// Prints each rule that rewrites one of these models, whose shapes are fixed, in floating point or in int8.
//
//   list_rewrites MODEL...
#include "import/onnx/lower.h"
#include "import/onnx/reader.h"
#include "passes/optimize.h"

namespace planish {
namespace {

void rewrite(const onnx::Model& model, bool calibrated, Rewrites& rewrites) {
  std::vector<onnx::InputSpec> inputs;
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    Shape shape;
    for (const onnx::Dimension& axis : input.shape.value()) shape.push_back(axis.extent);
    inputs.push_back({{input.dtype.value(), shape}});
  }
  Graph graph = onnx::Lowering(model, inputs).next().graph;
  Quantization quantization{.support = {.convs = true}, .may_round = calibrated};
  for (const onnx::ValueInfo& input : model.graph.inputs) quantization.ranges[input.name] = {1};
  optimize(graph, rewrites, quantization);
}

}  // namespace
}  // namespace planish

int main(int count, char** arguments) try {
  planish::Rewrites rewrites;
  for (int i = 1; i < count; ++i)
    for (const bool calibrated : {false, true})
      planish::rewrite(planish::onnx::read_model(arguments[i]), calibrated, rewrites);
  for (const std::string_view rule : rewrites.rules) fmt::print("{}\n", rule);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
