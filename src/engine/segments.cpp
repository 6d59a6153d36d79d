#include "engine/segments.h"

#include <algorithm>

#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"
#include "ir/ops/plugin.h"

namespace planish {
namespace {

// Past data that varies from run to run, a plan is seldom used twice. It then pays only where the references would
// take longer than planning: they spend about as long on this many elements as planning does on a node.
constexpr int64_t kElementsPerNode = 2000;
constexpr size_t kMostPinned = 64;  // On made-up inputs, a loop may never end.

bool is_worth_a_plan(const Graph& graph, bool follows_data) {
  const std::vector<Node*> nodes = graph.sorted_nodes();
  if (!follows_data) return !nodes.empty();
  int64_t elements = 0;
  for (const Node* node : nodes) {
    if (!has_reference(node->op)) return true;
    const bool multiplies = node->op.as<Conv>() || node->op.as<MatMul>();
    elements += node->output()->count() + (multiplies ? node->inputs[1]->count() : 0);
  }
  return elements > kElementsPerNode * static_cast<int64_t>(nodes.size());
}

// Equal for graphs that compute the same from the same inputs.
Digest fingerprint(const Graph& graph) {
  Digest digest = Digest::of(to_string(graph));
  const auto add = [&](const std::vector<Value*>& values) {
    for (const Value* value : values)
      digest = value->constant ? digest.with(value->constant->id())
                               : digest.with(fmt::format("{} {}", value->id, to_string(value->type)));
    digest = digest.with("end");
  };
  add(graph.inputs());
  add(graph.outputs());
  for (const Node* node : graph.sorted_nodes()) add(node->inputs);
  return digest;
}

}  // namespace

LayerInfo describe(const Segment& segment) {
  LayerInfo layer{.op = "Segment", .tactic = "reference", .fallback = true};
  for (const Node* node : segment.stage.graph.sorted_nodes()) {
    layer.shape = to_string(node->output()->type);
    layer.bytes += node->output()->type.bytes();
    for (const std::string& name : node->origins)
      if (layer.nodes.empty() || layer.nodes.back() != name) layer.nodes.push_back(name);
  }
  return layer;
}

Segments::Segments(const onnx::Model& model, const InputShapes& shapes, MakePlan make_plan)
    : model_(model), shapes_(shapes), make_plan_(std::move(make_plan)) {}

std::shared_ptr<const Segment> Segments::cached(const Digest& path) {
  for (const std::shared_ptr<const Segment>& segment : pinned_)
    if (segment->path == path) return segment;
  for (auto* cache : {&planned_, &interpreted_})
    if (const auto* segment = cache->find(path)) return *segment;
  return nullptr;
}

std::shared_ptr<const Segment> Segments::first(std::span<const TensorType> inputs) {
  Digest path;
  for (const TensorType& type : inputs) path = path.with(to_string(type));
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<const Segment> segment = cached(path)) return segment;
  shapes_.check(inputs);
  onnx::Lowering lowering(model_, shapes_.specs(inputs));
  onnx::Stage stage = shapes_.explaining(inputs, [&] { return lowering.next(); });
  const bool whole_model = stage.last();
  return finish({std::move(stage), nullptr, lowering, inputs.size(), path}, whole_model);
}

std::shared_ptr<const Segment> Segments::after(const Segment& segment, Tensors answers) {
  Digest path = segment.path;
  for (const Tensor& answer : answers)
    path = path.with(Digest::of({answer.data(), static_cast<size_t>(answer.bytes())}));
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<const Segment> next = cached(path)) return next;
  if (pinning_ && pinned_.size() == kMostPinned) fail("they lead through more than {} segments", kMostPinned);
  const std::vector<int>& questions = segment.stage.questions;
  const bool follows_data =
      segment.follows_data || *std::max_element(questions.begin(), questions.end()) >= segment.model_inputs;
  onnx::Lowering lowering = segment.rest;
  onnx::Stage stage = lowering.next(answers);
  return finish({std::move(stage), nullptr, lowering, segment.model_inputs, path, follows_data}, false);
}

std::shared_ptr<const Segment> Segments::finish(Segment segment, bool whole_model) {
  if (whole_model) {
    segment.plan = make_plan_(std::move(segment.stage.graph), segment.follows_data);
  } else if (is_worth_a_plan(segment.stage.graph, segment.follows_data)) {
    std::erase_if(plans_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<const Plan>& known = plans_[fingerprint(segment.stage.graph)];
    segment.plan = known.lock();
    if (!segment.plan) known = segment.plan = make_plan_(std::move(segment.stage.graph), segment.follows_data);
  }
  if (segment.plan) segment.stage.graph = Graph();
  auto made = std::make_shared<const Segment>(std::move(segment));
  if (pinning_) return pinned_.emplace_back(made);
  return (made->plan ? planned_ : interpreted_).insert(made->path, made);
}

std::vector<std::shared_ptr<const Segment>> Segments::pin(MakePlan make_plan) {
  const std::lock_guard lock(mutex_);
  make_plan_ = std::move(make_plan);
  pinning_ = false;
  return pinned_;
}

}  // namespace planish
