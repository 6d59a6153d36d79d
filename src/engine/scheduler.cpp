#include "engine/scheduler.h"

#include <algorithm>
#include <map>

#include "engine/arena.h"
#include "engine/placement.h"
#include "ir/ops/attention.h"
#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"
#include "ir/ops/plugin.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/view.h"

namespace planish {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, const Precisions& precisions, int64_t pixel_alignment)
      : graph_(graph), precisions_(precisions), placement_(graph, nodes_, precisions, pixel_alignment) {}

  Schedule run(const std::function<void(Schedule&)>& regroup) {
    for (const Value* input : graph_.inputs()) {
      schedule_.inputs.push_back(input->type);
      copy_if_output(input);
    }
    for (const Node* node : nodes_) {
      node_ = node;
      add_node(*node);
      for (const Value* output : node->outputs) copy_if_output(output);
    }
    node_ = nullptr;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const Value* output = graph_.outputs()[i];
      schedule_.outputs.push_back(output->type);
      if (output->constant) add_copy(output, placement_.output(i));
    }
    if (regroup) regroup(schedule_);
    plan_memory();
    return std::move(schedule_);
  }

 private:
  void add_node(const Node& node) {
    if (std::all_of(node.outputs.begin(), node.outputs.end(), [](const Value* x) { return x->count() == 0; })) return;
    const std::optional<Place>& place = placement_.of(node.output());
    if (node.op.as<View>()) {
      if (placement_.needs_copy(node.output()))
        add_loop(Expr::identity(node.output()->dtype()), node.outputs, *place, true);
    } else if (const Concat* concat = node.op.as<Concat>()) {
      int64_t start = 0;
      for (const Value* part : node.inputs) {
        const int64_t extent = part->shape()[concat->axis];
        add_copy(part, {place->buffer, place->dtype, place->layout.sliced(concat->axis, start, extent)});
        start += extent;
      }
    } else if (const Pointwise* pointwise = node.op.as<Pointwise>()) {
      add_loop(pointwise->expr, node.inputs, *place);
    } else {
      add_op(node);
    }
  }

  // At once, so that the tensor is still in cache and its buffer is free soon.
  void copy_if_output(const Value* value) {
    for (size_t i = 0; value->is_output && i < graph_.outputs().size(); ++i)
      if (graph_.outputs()[i] == value) add_copy(value, placement_.output(i));
  }

  void add_op(const Node& node) {
    Step step{node.op};
    const bool is_conv = node.op.as<Conv>() != nullptr;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      Operand operand = node.op.as<Plugin>() ? as_declared(input)
                                             : arranged(input, input_arrangement(node, i), required_type(node, i));
      if ((is_conv || node.op.as<MatMul>()) && i >= Conv::kOperands)
        operand.layout = operand.layout.broadcast_to(node.output()->shape());
      step.inputs.push_back(std::move(operand));
    }
    for (const Value* output : node.outputs)
      step.outputs.push_back(operand_at(*placement_.of(output), output->dtype()));
    if (is_conv || input_arrangement(node, 0) == Arrangement::kPixels) {
      if (input_arrangement(node, 0) == Arrangement::kPixels) normalize_pixels(step.inputs[0].layout);
      for (Operand& output : step.outputs) normalize_pixels(output.layout);
    }
    add_step(std::move(step));
  }

  std::optional<DType> required_type(const Node& node, size_t index) const {
    if (precisions_.is_wide(node) && computes_as_float32(node.inputs[index]->dtype())) return DType::kFloat32;
    if (node.op.as<Attention>()) return index == Attention::kMask ? DType::kFloat32 : precisions_.narrow_type();
    const bool narrow = node.op.as<Conv>() && input_arrangement(node, index) == Arrangement::kPixels &&
                        computes_as_float32(node.inputs[index]->dtype());
    return narrow ? std::optional(precisions_.narrow_type()) : std::nullopt;
  }

  // Gives axes of extent 1 the strides that they would have if they were longer.
  static void normalize_pixels(Layout& layout) {
    const int64_t offset = layout.offset;
    layout = Layout::channels_last(layout.shape, layout.pixel_pitch().value_or(layout.shape[1]));
    layout.offset = offset;
  }

  // The value as it lies, if that suits; else a copy that does.
  Operand arranged(const Value* value, Arrangement arrangement, std::optional<DType> dtype) {
    Loop loop = {Layout::dense(value->shape())};
    const Value* stuck = value;
    std::optional<Operand> operand = value->count() == 0 ? std::nullopt : locate(stuck, loop, 0, false);
    if (operand && loop[0].shape == value->shape()) {
      operand->layout = loop[0];
      const bool type_suits = dtype ? operand->dtype == *dtype : placement_.is_working_type(operand->dtype);
      if (type_suits && placement_.suits({0, operand->dtype, loop[0]}, arrangement)) return *operand;
    }
    return operand_at(copy_of(value, arrangement, dtype.value_or(working_type(value))), value->dtype());
  }

  Operand as_declared(const Value* value) {
    if (!value->constant) return arranged(value, Arrangement::kDense, value->dtype());
    return {value->dtype(), value->dtype(), Layout::dense(value->shape()), -1, value->constant};
  }

  // The type of a copy: the one that the value lies in, if ops can work with that.
  DType working_type(const Value* value) const {
    while (!placement_.of(value) && !value->constant) value = value->producer->inputs[0];
    const DType dtype = value->constant ? value->dtype() : placement_.of(value)->dtype;
    return placement_.is_working_type(dtype) ? dtype : DType::kFloat32;
  }

  Place copy_of(const Value* value, Arrangement arrangement, DType dtype) {
    if (arrangement == Arrangement::kAny) arrangement = Arrangement::kDense;
    const auto [entry, added] = copies_.try_emplace({value->id, arrangement, dtype});
    if (added) add_copy(value, entry->second = placement_.new_buffer(dtype, value->shape(), arrangement));
    return entry->second;
  }

  // loop[index] picks from the row-major numbering of `value`. Follows views until it picks from memory, and returns
  // that operand, but for its layout. Where strides cannot say it, returns nothing, with `value` and the loop left at
  // the tensor that is in the way. With `filling`, the value is a view that is not in its own place yet.
  std::optional<Operand> locate(const Value*& value, Loop& loop, size_t index, bool filling) const {
    for (; !value->constant; value = value->producer->inputs[0], filling = false) {
      if (const std::optional<Place>& place = placement_.of(value); place && !filling) {
        if (!compose_in_loop(loop, index, place->layout)) return std::nullopt;
        return operand_at(*place, value->dtype());
      }
      if (!compose_in_loop(loop, index, produced_by<View>(value)->layout)) return std::nullopt;
    }
    return Operand{.dtype = working_type(value), .logical = value->dtype(), .constant = value->constant};
  }

  void add_copy(const Value* value, const Place& target) {
    if (placement_.of(value) != target) add_loop(Expr::identity(value->dtype()), std::span(&value, 1), target);
  }

  template <class Values>
  void add_loop(const Expr& expr, const Values& inputs, const Place& target, bool filling = false) {
    if (target.layout.count() == 0) return;
    Loop loop = {target.layout};
    for (const Value* input : inputs) loop.push_back(Layout::dense(input->shape()).broadcast_to(target.layout.shape));
    Step step{Pointwise{expr}};
    for (const Value* input : inputs) {
      const std::optional<Operand> operand = locate(input, loop, step.inputs.size() + 1, filling);
      // A dense copy is numbered as the value is, so the loop already suits it.
      step.inputs.push_back(
          operand ? *operand : operand_at(copy_of(input, Arrangement::kDense, working_type(input)), input->dtype()));
    }
    step.outputs.push_back(operand_at(target, expr.dtype()));
    step.outputs[0].layout = loop[0];
    for (size_t i = 0; i < step.inputs.size(); ++i) step.inputs[i].layout = loop[i + 1];
    add_step(std::move(step));
  }

  static Operand operand_at(const Place& place, DType logical) {
    return {place.dtype, logical, place.layout, place.buffer};
  }

  void add_step(Step step) {
    step.precision = node_ ? precisions_.of(*node_) : precisions_.usual();
    if (node_) step.origins = node_->origins;
    schedule_.steps.push_back(std::move(step));
  }

  void plan_memory() {
    const int boundary = schedule_.boundary_buffers();
    const int steps = static_cast<int>(schedule_.steps.size());
    std::vector<Lifetime> lifetimes;
    for (const int64_t bytes : std::span(placement_.buffer_bytes()).subspan(boundary))
      lifetimes.push_back({.bytes = bytes, .first = steps});
    for (int i = 0; i < steps; ++i) {
      for (const std::vector<Operand>* operands : {&schedule_.steps[i].inputs, &schedule_.steps[i].outputs}) {
        for (const Operand& operand : *operands) {
          if (operand.buffer < boundary) continue;
          Lifetime& lifetime = lifetimes[operand.buffer - boundary];
          lifetime.first = std::min(lifetime.first, i);
          lifetime.last = i;
        }
      }
    }
    Arena arena = plan_arena(lifetimes);
    schedule_.arena_offsets = std::move(arena.offsets);
    schedule_.arena_bytes = arena.bytes;
  }

  const Graph& graph_;
  const Precisions& precisions_;
  const std::vector<Node*> nodes_ = graph_.sorted_nodes();
  Placement placement_;
  const Node* node_ = nullptr;  // The one being scheduled.
  std::map<std::tuple<int, Arrangement, DType>, Place> copies_;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const Graph& graph, const Precisions& precisions, int64_t pixel_alignment,
                       const std::function<void(Schedule&)>& regroup) {
  return Scheduler(graph, precisions, pixel_alignment).run(regroup);
}

}  // namespace planish
