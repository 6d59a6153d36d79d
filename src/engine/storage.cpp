#include "engine/storage.h"

#include <algorithm>

#include "backend/step.h"
#include "ir/ops/attention.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norm.h"
#include "ir/ops/plugin.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/reduce.h"

namespace planish {
namespace {

bool is_matrix_op(const Node& node) { return node.op.as<Conv>() || node.op.as<MatMul>() || node.op.as<Attention>(); }

// The squares and sums of a norm that was exported in pieces overflow float16 long before its input does.
bool is_statistic(const Value* value) {
  const auto reduces = [](const Node* user) { return user->op.as<Reduce>() != nullptr; };
  return produced_by<Reduce>(value) ||
         (produced_by<Pointwise>(value) && std::any_of(value->users.begin(), value->users.end(), reduces));
}

}  // namespace

bool is_multiplied_by(const Value* value, const Node* user) {
  return is_matrix_op(*user) && (user->inputs[0] == value || user->inputs[1] == value ||
                                 (user->op.as<Attention>() && user->inputs[2] == value));
}

bool is_mask(const Node& node, size_t input) { return input == Attention::kMask && node.op.as<Attention>(); }

bool is_stem(const Node& node) {
  const Conv* conv = node.op.as<Conv>();
  return conv && conv->groups == 1 && node.inputs[0]->shape()[1] <= kStemChannels;
}

std::vector<DType> storage_types(const Graph& graph, std::span<Node* const> nodes, const Precisions& precisions) {
  std::vector<bool> after(graph.value_count());   // A matrix op or a Norm, which bounds it, leads to it.
  std::vector<bool> before(graph.value_count());  // It leads to one.
  const auto any = [](const std::vector<Value*>& values, const std::vector<bool>& flags) {
    return std::any_of(values.begin(), values.end(),
                       [&](const Value* x) { return (is_float(x->dtype()) || is_byte(x->dtype())) && flags[x->id]; });
  };
  for (const Node* node : nodes)
    for (const Value* output : node->outputs)
      after[output->id] = is_matrix_op(*node) || node->op.as<Norm>() || any(node->inputs, after);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool leads_on = any((*node)->outputs, before);
    const std::vector<Value*>& inputs = (*node)->inputs;
    for (size_t i = 0; i < inputs.size(); ++i)
      if ((leads_on && !is_mask(**node, i)) || is_multiplied_by(inputs[i], *node)) before[inputs[i]->id] = true;
  }

  std::vector<DType> types(graph.value_count());
  for (const Value* input : graph.inputs()) types[input->id] = input->dtype();
  for (const Node* node : nodes) {
    for (const Value* value : node->outputs) {
      const auto multiplies = [&](const Node* user) { return is_multiplied_by(value, user); };
      const bool only_multiplied = std::all_of(value->users.begin(), value->users.end(), multiplies);
      const bool between = after[value->id] && !is_statistic(value);
      const auto is_wide = [&](const Node* user) { return precisions.is_wide(*user); };
      const bool kept_wide = precisions.keeps_wide_results(*node) || std::ranges::any_of(value->users, is_wide);
      const bool narrow = before[value->id] && !value->is_output && !kept_wide && (between || only_multiplied);
      const bool as_declared = !computes_as_float32(value->dtype()) || node->op.as<Plugin>();
      types[value->id] = as_declared ? value->dtype() : narrow ? precisions.narrow_type() : DType::kFloat32;
    }
  }
  return types;
}

}  // namespace planish
