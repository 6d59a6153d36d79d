#include "passes/quantization.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/build.h"
#include "ir/ops/concat.h"
#include "ir/ops/conv.h"
#include "ir/ops/quantize.h"
#include "ir/ops/softmax.h"
#include "ir/ops/view.h"
#include "passes/rules.h"

namespace planish {
namespace {

// Tensors that are only picked from one another share a scale, so that integers pass through as they are.
class Families {
 public:
  explicit Families(const Graph& graph) : parents_(graph.value_count()), joined_(graph.value_count()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void join_sources(const Value* value) {
    for (std::vector<const Value*> open = {value}; !open.empty();) {
      const Value* next = open.back();
      open.pop_back();
      if (joined_[next->id] || !next->producer || !only_picks(*next->producer)) continue;
      joined_[next->id] = true;
      for (const Value* source : next->producer->inputs) {
        parents_[of(source)] = of(next);
        open.push_back(source);
      }
    }
  }

  int of(const Value* value) {
    int id = value->id;
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

 private:
  std::vector<int> parents_;
  std::vector<bool> joined_;
};

const Value* behind_views(const Value* value) {
  while (produced_by<View>(value)) value = value->producer->inputs[0];
  return value;
}

bool is_quantized_by_model(const Value* value) { return produced_by<Dequantize>(behind_views(value)) != nullptr; }

const TensorRange* find_range(const TensorRanges& ranges, const Value* value) {
  for (const std::string& name : names_for_range(value))
    if (const auto found = ranges.find(name); found != ranges.end()) return &found->second;
  return nullptr;
}

Value* padded_with(Graph& graph, Value* x, Window& window, int zero) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.pads_before[axis] == 0 && window.pads_after[axis] == 0) continue;
    const auto border = [&](int64_t& extent) {
      Shape shape = x->shape();
      shape[axis + 2] = std::exchange(extent, 0);
      return broadcast(graph, filled(graph, {x->dtype(), {}}, zero), shape);
    };
    x = graph.add(Concat{axis + 2}, {border(window.pads_before[axis]), x, border(window.pads_after[axis])});
  }
  return x;
}

// conv(dequantize(x), w) -> conv(x, integers of w)
Value* multiply_integers(Patch& patch, const Node& node, const Quantization& quantization) {
  const Dequantize* source = produced_by<Dequantize>(node.inputs[0]);
  if (!source || !suits_integers(node, quantization.support) || quantization.is_excepted(node)) return nullptr;
  const Constant& weights = *node.inputs[1]->constant;
  if (!quantization.may_round && !(*quantization.is_exact)(weights)) return nullptr;
  Conv conv = *node.op.as<Conv>();
  conv.zero = source->quantizer.zero;
  if (!conv.epilogue && source->to != DType::kFloat32) conv.epilogue = Expr::identity(source->to);
  Graph& graph = patch.graph();
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = inputs[0]->producer->inputs[0];
  const int folded = quantization.support.subtracts_zero ? 0 : std::exchange(conv.zero, 0);
  if (folded != 0) inputs[0] = padded_with(graph, inputs[0], conv.window, folded);
  inputs[1] = graph.add_constant(integer_weights(weights));
  inputs[2] = graph.add_constant(biases_and_scales(weights, *inputs[2]->constant, source->quantizer.scale, folded));
  return graph.add(conv, inputs);
}

// quantize(conv(x, dequantize(y))) -> conv(x, y), which does both. Returns the value that this replaces, too.
std::pair<Value*, Value*> take_in_quantizers(Patch& patch, const Node& node) {
  Conv conv = *node.op.as<Conv>();
  std::vector<Value*> inputs = node.inputs;
  if (conv.epilogue) {
    ExprBuilder builder;
    std::vector<Term> terms = {builder.input(0, node.output()->dtype())};
    for (Value*& operand : std::span(inputs).subspan(Conv::kOperands)) {
      const Dequantize* source = produced_by<Dequantize>(operand);
      if (source) operand = operand->producer->inputs[0];
      const Term read = builder.input(static_cast<int>(terms.size()), operand->dtype());
      terms.push_back(source ? source->quantizer.dequantize(read, source->to) : read);
    }
    conv.epilogue = builder.finish(builder.inline_expr(*conv.epilogue, terms));
  }
  Value* result = node.output();
  const Node* reader = result->users.empty() ? nullptr : result->users[0];
  if (reader && reader->op.as<Quantize>() && result->read_only_by(reader)) {
    conv.quantizers = {reader->op.as<Quantize>()->quantizer};
    result = reader->output();
  }
  return {result, inputs != node.inputs || !conv.quantizers.empty() ? patch.add(conv, inputs) : nullptr};
}

}  // namespace

bool suits_integers(const Node& node, const IntegerSupport& support) {
  constexpr int64_t kFewestFilters = 8;
  constexpr int64_t kDeepest = 1 << 16;  // Whose sums fit 32 bits.
  const Conv* conv = node.op.as<Conv>();
  if (!conv || conv->groups != 1 || !computes_as_float32(node.inputs[0]->dtype()) || node.inputs[0]->count() == 0 ||
      node.output()->count() == 0)
    return false;
  const Value* weights = node.inputs[1];
  const Shape& shape = weights->shape();
  return weights->constant && weights->constant->fixed() && node.inputs[2]->constant && shape[0] >= kFewestFilters &&
         (shape[1] > kStemChannels || support.stems) && weights->count() / shape[0] <= kDeepest &&
         !produced_by<Softmax>(behind_views(node.inputs[0]));
}

std::vector<size_t> calibrated_inputs(const Node& conv) {
  std::vector<size_t> positions = {0};
  // A transformer's residual stream has outliers, which 8 bits would not hold. Its convolutions are one pixel wide.
  const bool is_image = conv.output()->shape().back() > 1;
  for (size_t i = Conv::kOperands; i < conv.inputs.size() && is_image; ++i)
    if (!conv.inputs[i]->constant && conv.inputs[i]->type == conv.output()->type) positions.push_back(i);
  return positions;
}

std::vector<std::string> names_for_range(const Value* value) {
  std::vector<std::string> names;
  for (const int64_t count = value->count(); value && value->count() == count;
       value = produced_by<View>(value) ? value->producer->inputs[0] : nullptr)
    if (!value->name.empty()) names.push_back(value->name);
  return names;
}

RangeCoverage coverage_of(const Graph& optimized, const TensorRanges& ranges) {
  RangeCoverage coverage;
  for (const Node* node : optimized.sorted_nodes()) {
    if (!suits_integers(*node, {}) || is_quantized_by_model(node->inputs[0])) continue;
    ++coverage.layers;
    if (!find_range(ranges, node->inputs[0])) coverage.lacking.push_back(node);
  }
  return coverage;
}

void insert_calibrated_quantizers(Graph& graph, const Quantization& quantization, Rewrites& rewrites) {
  const auto has_range = [&](const Value* value) {
    return find_range(quantization.ranges, value) && !is_quantized_by_model(value);
  };
  std::vector<std::pair<Node*, std::vector<size_t>>> readers;
  Families families(graph);
  for (Node* node : graph.sorted_nodes()) {
    if (!suits_integers(*node, quantization.support) || quantization.is_excepted(*node) || !has_range(node->inputs[0]))
      continue;
    std::vector<size_t>& positions = readers.emplace_back(node, calibrated_inputs(*node)).second;
    std::erase_if(positions, [&](size_t i) { return !has_range(node->inputs[i]); });
    for (const size_t i : positions) families.join_sources(node->inputs[i]);
  }
  std::map<int, TensorRange> widest;
  for (const auto& [node, positions] : readers) {
    for (const size_t i : positions) {
      const TensorRange& own = *find_range(quantization.ranges, node->inputs[i]);
      TensorRange& range = widest.try_emplace(families.of(node->inputs[i]), own).first->second;
      range = {std::max(range.largest, own.largest), range.is_signed || own.is_signed};
    }
  }
  // From the end, so that the inputs of those that are left are still the tensors that were measured.
  for (auto reader = readers.rbegin(); reader != readers.rend() && !rewrites.exhausted(); ++reader) {
    const auto& [node, positions] = *reader;
    Patch patch(graph, *node);
    std::vector<Value*> inputs = node->inputs;
    for (const size_t i : positions) {
      const TensorRange& range = widest.at(families.of(inputs[i]));
      const Quantizer quantizer = {range.is_signed ? DType::kInt8 : DType::kUint8,
                                   range.largest / (range.is_signed ? 127.0F : 255.0F)};
      if (std::isnormal(quantizer.scale))
        inputs[i] = patch.add(Dequantize{quantizer, inputs[i]->dtype()}, {patch.add(Quantize{quantizer}, {inputs[i]})});
    }
    rewrites.add("insert_calibrated_quantizers", *node);
    graph.replace(node->output(), patch.add(node->op, inputs));
  }
}

void fuse_quantizers(Graph& graph, const Quantization& quantization, Rewrites& rewrites) {
  for (Node* node : graph.sorted_nodes()) {
    if (node->erased || !node->op.as<Conv>() || rewrites.exhausted()) continue;
    Patch patch(graph, *node);
    if (Value* integers = multiply_integers(patch, *node, quantization)) {
      graph.replace(node->output(), integers);
      node = integers->producer;
    } else if (!quantization.support.ends_float_convs || !computes_as_float32(node->output()->dtype())) {
      continue;
    }
    if (const auto [result, fused] = take_in_quantizers(patch, *node); fused) graph.replace(result, fused);
    rewrites.add("fuse_quantizers", *node);
  }
}

}  // namespace planish
