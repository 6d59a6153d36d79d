// Exact rewrites of Quantize and Dequantize. The first moves towards its producer and the second towards its readers,
// so that what lies between two convolutions is integers.
#include <algorithm>

#include "ir/ops/concat.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "ir/ops/quantize.h"
#include "ir/ops/view.h"
#include "passes/rules.h"

namespace planish {

bool only_picks(const Node& node) {
  const Pool* pool = node.op.as<Pool>();
  if (!pool) return node.op.as<View>() || node.op.as<Concat>();
  // The maximum of nothing but padding is none of its inputs.
  const Window& window = pool->window;
  for (int axis = 0; axis < window.rank(); ++axis)
    if (window.dilations[axis] > 1 ||
        std::max(window.pads_before[axis], window.pads_after[axis]) >= window.kernel[axis])
      return false;
  return pool->kind == Pool::Kind::kMax;
}

// Equal ones of a tensor become one.
Value* share_quantizers(Patch& /*patch*/, Node& node) {
  if (!node.op.as<Quantize>() && !node.op.as<Dequantize>()) return nullptr;
  const std::vector<Node*>& users = node.inputs[0]->users;
  const auto first = std::ranges::find_if(users, [&](const Node* user) {
    return user->op.name() == node.op.name() && user->op.attributes() == node.op.attributes();
  });
  return *first == &node ? nullptr : (*first)->output();
}

// Takes the other 8-bit type where that makes the zero 0, which is what GPUs pad with.
Value* centre_quantizer(Patch& patch, Node& node) {
  const Dequantize* own = node.op.as<Dequantize>();
  const Value* integers = node.inputs[0];
  const Quantize* before = own ? produced_by<Quantize>(integers) : nullptr;
  if (!before || before->quantizer != own->quantizer || std::abs(own->quantizer.zero) != 128 ||
      !integers->read_only_by(&node))
    return nullptr;
  const Quantizer centred = {own->quantizer.zero < 0 ? DType::kUint8 : DType::kInt8, own->quantizer.scale};
  patch.absorb(*integers->producer);
  return patch.add(Dequantize{centred, own->to}, {patch.add(Quantize{centred}, integers->producer->inputs)});
}

// quantize(dequantize(x)) -> x, and quantize(pick(x, y)) -> pick(quantize(x), quantize(y))
Value* lift_quantize(Patch& patch, Node& node) {
  const Quantize* own = node.op.as<Quantize>();
  if (!own || !node.inputs[0]->producer) return nullptr;
  const Node& before = *node.inputs[0]->producer;
  if (const Dequantize* inverse = before.op.as<Dequantize>())  // bfloat16 has too few digits to give x back.
    return inverse->quantizer == own->quantizer && inverse->to != DType::kBFloat16 ? before.inputs[0] : nullptr;
  if (!only_picks(before) || !node.inputs[0]->read_only_by(&node)) return nullptr;
  std::vector<Value*> parts = before.inputs;
  for (Value*& part : parts) part = patch.add(*own, {part});
  return Patch(patch.graph(), before).add(before.op, parts);
}

// pick(dequantize(x), dequantize(y)) -> dequantize(pick(x, y))
Value* sink_dequantize(Patch& patch, Node& node) {
  if (!only_picks(node)) return nullptr;
  const Dequantize* first = produced_by<Dequantize>(node.inputs[0]);
  std::vector<Value*> parts;
  for (const Value* part : node.inputs) {
    const Dequantize* own = produced_by<Dequantize>(part);
    if (!first || !own || own->quantizer != first->quantizer) return nullptr;
    parts.push_back(part->producer->inputs[0]);
  }
  return patch.add(*first, {patch.add(node.op, parts)});
}

Value* quantizer_as_pointwise(Patch& patch, Node& node) {
  if (const Quantize* op = node.op.as<Quantize>())
    return patch.add(Pointwise{op->expression(node.inputs[0]->dtype())}, node.inputs);
  const Dequantize* op = node.op.as<Dequantize>();
  return op ? patch.add(Pointwise{op->expression()}, node.inputs) : nullptr;
}

}  // namespace planish
