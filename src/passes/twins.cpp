// A detector's tail often filters and suppresses each class by itself, and joins the results. Branches that differ only
// in their operands become one, with a leading axis of lanes, so that 90 classes take no more steps than one.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/build.h"
#include "ir/ops/concat.h"
#include "ir/ops/gather.h"
#include "ir/ops/nms.h"
#include "ir/ops/non_zero.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/top_k.h"
#include "ir/ops/view.h"
#include "passes/rules.h"

namespace planish {
namespace {

using Values = std::vector<Value*>;

constexpr int kDeepest = 200;  // Of the recursion. What lies further up stays as it is.

bool selects(const Node* node) { return node->op.as<NonZero>() || node->op.as<Nms>(); }

std::string identity_of(const Value* value) {
  if (!value->constant) return std::to_string(value->id);
  return fmt::format("{}{}{}", value->constant->id().hex(), to_string(value->type), value->constant->fixed());
}

// Nodes that do the same to the same inputs become one, so that what the branches share is seen to be shared.
void share_equal_nodes(Graph& graph) {
  std::unordered_map<std::string, const Node*> seen;
  for (const Node* node : graph.sorted_nodes()) {
    std::string key = node->op.text();
    for (const Value* input : node->inputs) key += " " + identity_of(input);
    const Node* first = seen.emplace(key, node).first->second;
    for (size_t i = 0; first != node && i < node->outputs.size(); ++i)
      graph.replace(node->outputs[i], first->outputs[i]);
  }
}

Shape with_lanes(int64_t lanes, Shape shape) {
  shape.insert(shape.begin(), lanes);
  return shape;
}

// Moves the first axis to `axis`.
Value* move_lanes_to(Graph& graph, Value* x, int axis) {
  std::vector<int> order;
  for (int i = 0; i < x->rank(); ++i) order.push_back(i < axis ? i + 1 : i == axis ? 0 : i);
  return transpose(graph, x, order);
}

// Values of one type, stacked along a new first axis.
struct Stack {
  Value* value = nullptr;  // With one lane if all are the same.
  bool selects = false;    // Whether a selection op on the way to it was batched.
};

class Stacker {
 public:
  explicit Stacker(Graph& graph) : graph_(graph) {}

  Stack stack(const Values& lanes, int depth = 0) {
    const Value* first = lanes[0];
    const std::string identity = identity_of(first);
    if (std::ranges::all_of(lanes, [&](const Value* lane) { return identity_of(lane) == identity; }))
      return {reshape(graph_, lanes[0], with_lanes(1, first->shape()))};
    if (const auto known = stacks_.find(lanes); known != stacks_.end()) return known->second;
    if (depth < kDeepest && are_twins(lanes)) batch_producers(lanes, depth);
    Stack& made = stacks_[lanes];
    if (made.value) return made;
    Values rows;
    for (Value* lane : lanes) rows.push_back(reshape(graph_, lane, with_lanes(1, first->shape())));
    return made = {graph_.add(Concat{0}, rows)};
  }

  Value* spread(Value* stacked, int64_t lanes) {
    Shape shape = stacked->shape();
    shape[0] = lanes;
    return broadcast(graph_, stacked, shape);
  }

 private:
  static std::string kind_of(const Value* value) {
    const Node& node = *value->producer;
    std::string kind = std::to_string(std::ranges::find(node.outputs, value) - node.outputs.begin());
    for (const Value* input : node.inputs) kind += to_string(input->type);
    const View* view = node.op.as<View>();
    return kind + (view ? to_string(Layout{view->layout.shape, view->layout.strides}) : node.op.text());
  }

  static bool are_twins(const Values& lanes) {
    if (!std::ranges::all_of(lanes, [](const Value* lane) { return lane->producer && lane->count() > 0; }))
      return false;
    const Op& op = lanes[0]->producer->op;
    const bool can_batch = selects(lanes[0]->producer) || op.as<TopK>() || op.as<View>() || op.as<Pointwise>() ||
                           op.as<Concat>() || op.as<Gather>();
    const std::string kind = can_batch ? kind_of(lanes[0]) : "";
    return can_batch && std::ranges::all_of(lanes, [&](const Value* lane) { return kind_of(lane) == kind; });
  }

  // Records a stack for each output of the lanes' producers, if they can run as one.
  void batch_producers(const Values& lanes, int depth) {
    const Node& node = *lanes[0]->producer;
    const auto column = [&](Values Node::*side, size_t index) {
      Values values;
      for (const Value* lane : lanes) values.push_back((lane->producer->*side)[index]);
      return values;
    };
    Values inputs;
    bool any_selects = selects(&node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Stack input = stack(column(&Node::inputs, i), depth + 1);
      inputs.push_back(input.value);
      any_selects = any_selects || input.selects;
    }
    graph_.set_origin(node.origins, node.position);
    const Values outputs = batched(lanes, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) stacks_[column(&Node::outputs, i)] = {outputs[i], any_selects};
  }

  Values batched(const Values& lanes, Values inputs) {
    const Node& node = *lanes[0]->producer;
    const int64_t count = std::ssize(lanes);
    if (node.op.as<View>()) return batched_view(lanes, inputs[0]);
    if (node.op.as<Nms>()) return batched_nms(node, inputs, count);
    if (const auto* gather = node.op.as<Gather>()) return {batched_gather(gather->axis, inputs[0], inputs[1])};
    const Concat* concat = node.op.as<Concat>();
    for (Value*& input : inputs) {
      Shape aligned = input->shape();
      if (node.op.as<Pointwise>()) aligned.insert(aligned.begin() + 1, node.output()->rank() + 1 - input->rank(), 1);
      input = concat ? spread(input, count) : reshape(graph_, input, aligned);
    }
    return graph_.add_node(concat ? Concat{concat->axis + 1} : node.op, inputs);
  }

  // The offsets must be evenly spaced.
  Values batched_view(const Values& lanes, Value* x) {
    const auto offset = [&](size_t lane) { return produced_by<View>(lanes[lane])->layout.offset; };
    const int64_t step = offset(1) - offset(0);
    for (size_t lane = 2; lane < lanes.size(); ++lane)
      if (offset(lane) - offset(lane - 1) != step) return {};
    const Layout& own = produced_by<View>(lanes[0])->layout;
    const int64_t stride = step + (x->shape()[0] > 1 ? x->count() / x->shape()[0] : 0);
    return {view(graph_, x, {with_lanes(std::ssize(lanes), own.shape), with_lanes(stride, own.strides), own.offset})};
  }

  // Each lane is more images. The thresholds must be the same for all.
  Values batched_nms(const Node& node, Values inputs, int64_t count) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      Shape shape = node.inputs[i]->shape();
      if (shape.empty() && inputs[i]->count() > 1) return {};
      if (!shape.empty()) shape[0] *= count;
      inputs[i] = reshape(graph_, shape.empty() ? inputs[i] : spread(inputs[i], count), shape);
    }
    Values outputs = graph_.add_node(node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = reshape(graph_, outputs[i], with_lanes(count, node.outputs[i]->shape()));
    return outputs;
  }

  // The lanes' tables are laid end to end along the axis, and each lane's indices move to its own part.
  Value* batched_gather(int axis, Value* tables, Value* indices) {
    const int64_t count = tables->shape()[0];
    Shape shape(tables->shape().begin() + 1, tables->shape().end());
    const int64_t extent = shape[axis];
    shape[axis] *= count;
    if (count > 1) {
      Shape starts;
      for (int64_t lane = 0; lane < count; ++lane) starts.push_back(lane * extent);
      const auto constant = [&](const Shape& of_shape, const Shape& numbers) {
        return graph_.add_constant(Constant(Tensor::from_integers({DType::kInt64, of_shape}, numbers), false));
      };
      const Values operands = {cast(graph_, indices, DType::kInt64), constant({}, {extent}),
                               constant(with_lanes(count, Shape(indices->rank() - 1, 1)), starts)};
      indices = pointwise(graph_, operands, [](std::span<const Term> t) {
        return minimum(maximum(select(t[0] < 0, t[0] + t[1], t[0]), 0), t[1] - 1) + t[2];
      });
    }
    Value* found = graph_.add(Gather{axis}, {reshape(graph_, move_lanes_to(graph_, tables, axis), shape), indices});
    std::vector<int> order = {axis};
    for (int other = 0; other < found->rank(); ++other)
      if (other != axis) order.push_back(other);
    return transpose(graph_, found, order);
  }

  Graph& graph_;
  std::map<Values, Stack> stacks_;
};

}  // namespace

// concat(f(a), f(b), ...) -> f(stack(a, b, ...)), where f holds a NonZero or an Nms.
void batch_twin_branches(Graph& graph, Rewrites& rewrites) {
  if (rewrites.exhausted() || std::ranges::count_if(graph.sorted_nodes(), selects) < 2) return;
  share_equal_nodes(graph);
  // Nothing is replaced until all are made, as the stacker knows its work by the old values.
  Stacker stacker(graph);
  std::vector<std::pair<Value*, Value*>> replacements;
  for (const Node* node : graph.sorted_nodes()) {
    const Concat* concat = node->op.as<Concat>();
    const auto same_type = [&](const Value* part) { return part->type == node->inputs[0]->type; };
    if (!concat || rewrites.exhausted() || node->inputs.size() < 2 || !std::ranges::all_of(node->inputs, same_type))
      continue;
    graph.set_origin(node->origins, node->position);
    const Stack parts = stacker.stack(node->inputs);
    if (!parts.selects) continue;
    Value* in_order = move_lanes_to(graph, stacker.spread(parts.value, std::ssize(node->inputs)), concat->axis);
    replacements.emplace_back(node->output(), reshape(graph, in_order, node->output()->shape()));
    rewrites.add("batch_twin_branches", *node);
  }
  // Last first, so that what a replacement leaves unused is all old.
  std::ranges::reverse(replacements);
  for (const auto& [from, to] : replacements) graph.replace(from, to);
  graph.erase_unused();
}

}  // namespace planish
