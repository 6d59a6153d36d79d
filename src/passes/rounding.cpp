// Quantised tensors that lie between layers of floats, as in a model whose weights do not fit int8 or are depthwise.
// Their bytes would only be written to be read back, so they stay floats, rounded to what the bytes would stand for.
#include <algorithm>

#include "ir/ops/quantize.h"
#include "passes/matrix_op.h"
#include "passes/rules.h"

namespace planish {
namespace {

bool is_only_dequantized(const Value* integers, const Quantizer& quantizer) {
  return !integers->is_output && std::ranges::all_of(integers->users, [&](const Node* user) {
    if (const Dequantize* op = user->op.as<Dequantize>())
      return op->quantizer == quantizer && op->to == DType::kFloat32;
    return user->inputs.size() == 1 && only_picks(*user) && is_only_dequantized(user->output(), quantizer);
  });
}

void read_instead(Graph& graph, const Value* integers, Value* reals) {
  // All are added first, as a replacement erases what it leaves unread.
  std::vector<std::pair<Value*, Value*>> open;
  const auto add_readers = [&](const Value* from, Value* to) {
    for (const Node* user : from->users)
      open.emplace_back(user->output(), user->op.as<Dequantize>() ? to : Patch(graph, *user).add(user->op, {to}));
  };
  add_readers(integers, reals);
  for (size_t i = 0; i < open.size(); ++i)  // NOLINT(modernize-loop-convert): it grows.
    if (const auto [from, to] = open[i]; is_byte(from->dtype())) add_readers(from, to);
  std::erase_if(open, [](const auto& pair) { return is_byte(pair.first->dtype()); });
  for (const auto& [from, to] : open) graph.replace(from, to);
}

Expr rounded_epilogue(const Node& conv, const Quantizer& quantizer) {
  ExprBuilder builder;
  std::vector<Term> terms;
  for (size_t i = 0; i <= conv.inputs.size() - kEpilogueOperands; ++i)
    terms.push_back(builder.input(static_cast<int>(i), DType::kFloat32));
  const std::optional<Expr>& earlier = conv.op.as<Conv>()->epilogue;
  const Term steps = call(Fn::kRound, (earlier ? builder.inline_expr(*earlier, terms) : terms[0]) / quantizer.scale);
  const int lowest = quantizer.lowest() - quantizer.zero;
  return builder.finish(minimum(maximum(steps, lowest), lowest + 255) * quantizer.scale);
}

}  // namespace

// dequantize(pick(quantize(conv(x)))) -> pick(conv(x)), whose epilogue rounds
void round_in_epilogues(Graph& graph, Rewrites& rewrites) {
  for (const Node* node : graph.sorted_nodes()) {
    const Quantize* quantize = node->erased || rewrites.exhausted() ? nullptr : node->op.as<Quantize>();
    if (!quantize || !produced_by<Conv>(node->inputs[0]) || !node->inputs[0]->read_only_by(node)) continue;
    const Node& conv = *node->inputs[0]->producer;
    if (conv.inputs[0]->dtype() != DType::kFloat32 || !is_only_dequantized(node->output(), quantize->quantizer))
      continue;
    rewrites.add("round_in_epilogues", *node);
    Patch patch(graph, *node);
    patch.absorb(conv);
    read_instead(graph, node->output(),
                 patch.add(with_epilogue(conv.op, rounded_epilogue(conv, quantize->quantizer)), conv.inputs));
  }
}

}  // namespace planish
