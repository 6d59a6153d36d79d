// Rewrites that make convolutions fewer and larger.
#include <algorithm>
#include <map>

#include "ir/build.h"
#include "ir/ops/concat.h"
#include "passes/matrix_op.h"
#include "passes/rules.h"

namespace planish {
namespace {

// Kernels switch between outputs at multiples of this many channels, and take this many outputs.
constexpr int64_t kSplitChannels = 16;
constexpr size_t kMostSiblings = 3;

bool can_join_siblings(const Node& node) {
  const Conv* conv = node.op.as<Conv>();
  return conv && conv->groups == 1 && conv->splits.empty() && node.inputs.size() == Conv::kOperands &&
         node.inputs[1]->constant && node.inputs[2]->constant && node.output()->shape()[1] % kSplitChannels == 0;
}

void join_siblings(Graph& graph, std::span<Node* const> siblings) {
  Conv conv = *siblings[0]->op.as<Conv>();
  conv.quantizers.clear();
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  Patch patch(graph, *siblings[0]);
  for (const Node* sibling : siblings) {
    patch.absorb(*sibling);
    weights.push_back(sibling->inputs[1]);
    biases.push_back(sibling->inputs[2]);
    for (const Quantizer& quantizer : sibling->op.as<Conv>()->quantizers) conv.quantizers.push_back(quantizer);
    conv.splits.push_back(sibling->output()->shape()[1]);
  }
  const std::vector<Value*> outputs = patch.graph().add_node(
      conv, {siblings[0]->inputs[0], patch.add(Concat{0}, weights), patch.add(Concat{biases[0]->rank() - 1}, biases)});
  for (size_t i = 0; i < siblings.size(); ++i) graph.replace(siblings[i]->output(), outputs[i]);
}

}  // namespace

// conv(concat(zeros, x, zeros)) -> conv(x) with more padding
Value* fold_padding(Patch& patch, Node& node) {
  const Conv* conv = node.op.as<Conv>();
  const Concat* concat = conv ? produced_by<Concat>(node.inputs[0]) : nullptr;
  if (!concat || concat->axis < 2) return nullptr;
  const Node& padding = *node.inputs[0]->producer;
  Conv padded = *conv;
  Value* x = nullptr;
  for (Value* part : padding.inputs) {
    if (!part->constant && !x) {
      x = part;
    } else if (is_zeros(part)) {
      (x ? padded.window.pads_after : padded.window.pads_before)[concat->axis - 2] += part->shape()[concat->axis];
    } else {
      return nullptr;
    }
  }
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = x;
  patch.absorb(padding);
  return patch.add(padded, inputs);
}

// a * constant -> a 1x1 convolution of the rows of a, so that one family of kernels serves both. Channels-last, the
// convolution's [1,K,M,1] is the matrix [M,K] as it already lies.
Value* matmul_as_conv(Patch& patch, Node& node) {
  const MatMul* matmul = node.op.as<MatMul>();
  if (!matmul || !node.inputs[1]->constant || !node.inputs[2]->constant) return nullptr;
  const Value* result = node.output();
  const int64_t depth = node.inputs[0]->shape().back();
  const int64_t columns = result->shape().back();
  if (!computes_as_float32(result->dtype()) || result->count() == 0 || depth == 0 ||
      node.inputs[1]->count() != depth * columns)
    return nullptr;
  const int64_t rows = result->count() / columns;
  const auto as_pixels = [&](int64_t channels) { return Layout{{1, channels, rows, 1}, {0, 1, channels, 0}}; };

  Graph& graph = patch.graph();
  std::vector<Value*> inputs = {view(graph, node.inputs[0], as_pixels(depth)),
                                view(graph, node.inputs[1], {{columns, depth, 1, 1}, {1, columns, 0, 0}}),
                                node.inputs[2]};
  for (size_t i = MatMul::kOperands; i < node.inputs.size(); ++i) {
    Value* operand = node.inputs[i];
    const bool per_column =
        operand->count() == 1 || (operand->count() == columns && operand->shape().back() == columns);
    inputs.push_back(per_column ? reshape(graph, operand, {operand->count(), 1, 1})
                                : view(graph, broadcast(graph, operand, result->shape()), as_pixels(columns)));
  }
  if (inputs[0]->name.empty()) inputs[0]->name = node.inputs[0]->name;  // Calibration knows it by that.
  Value* pixels = patch.add(Conv{.window = Window::unit(2), .epilogue = matmul->epilogue}, inputs);
  return reshape(graph, view(graph, pixels, {{rows, columns}, {1, rows}}), result->shape());
}

// conv(x, v), conv(x, w) -> conv(x, concat(v, w)) with two outputs
void merge_sibling_convs(Graph& graph, Rewrites& rewrites) {
  std::map<std::pair<int, std::string>, std::vector<Node*>> families;
  for (Node* node : graph.sorted_nodes()) {
    if (!can_join_siblings(*node)) continue;
    Conv shared = *node->op.as<Conv>();
    for (Quantizer& quantizer : shared.quantizers) quantizer = {};  // Each output has its own.
    families[{node->inputs[0]->id, shared.attributes()}].push_back(node);
  }
  for (const auto& [key, family] : families)
    for (size_t first = 0; first + 1 < family.size() && !rewrites.exhausted(); first += kMostSiblings) {
      rewrites.add("merge_sibling_convs", *family[first]);
      join_siblings(graph, std::span(family).subspan(first, std::min(kMostSiblings, family.size() - first)));
    }
}

}  // namespace planish
