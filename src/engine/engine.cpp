#include "engine/engine.h"

#include <chrono>
#include <cmath>

#include "engine/engine_state.h"

namespace planish {
namespace {

void describe_run(BuildReport& report, std::span<const TensorType> inputs,
                  std::span<const std::shared_ptr<const Segment>> segments) {
  report.input_shapes.clear();
  for (const TensorType& input : inputs) report.input_shapes.push_back(input.shape);
  report.layers.clear();
  report.arena_bytes = 0;
  for (const std::shared_ptr<const Segment>& segment : segments) {
    if (segment->plan) {
      for (const PreparedStep& step : segment->plan->steps) report.layers.push_back(describe(step));
      report.arena_bytes = std::max(report.arena_bytes, segment->plan->workspace_bytes);
    } else if (LayerInfo layer = describe(*segment); !layer.nodes.empty()) {
      report.layers.push_back(std::move(layer));
    }
  }
}

// By how many factors of e the extents differ.
double distance(std::span<const TensorType> a, std::span<const TensorType> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i)
    for (int axis = 0; axis < std::min(a[i].rank(), b[i].rank()); ++axis)
      sum += std::abs(std::log1p(a[i].shape[axis]) - std::log1p(b[i].shape[axis]));
  return sum;
}

}  // namespace

const Variant& Engine::State::variant_for(std::span<const TensorType> inputs) const {
  if (variants.size() == 1) return variants[0];
  const Variant* best = nullptr;
  for (const Variant& variant : variants) {
    if (!variant.segments || !variant.shapes.admits(inputs)) continue;  // It has none until the build reaches it.
    if (!best || distance(inputs, variant.samples[0]) < distance(inputs, best->samples[0])) best = &variant;
  }
  if (!best) check_against(profiles, inputs);
  PLANISH_ASSERT(best);
  return *best;
}

Engine::Engine(Blueprint blueprint, const RuntimeOptions& options) : state_(std::make_unique<State>()) {
  const auto start = std::chrono::steady_clock::now();
  state_->blueprint = std::move(blueprint);
  build_engine(*this, *state_, options);
  describe_run(state_->report, state_->variants[0].samples[0], state_->variants[0].tuned);
  state_->report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Engine::~Engine() = default;

BuildReport Engine::report_at(std::span<const TensorType> inputs) const {
  const Variant& variant = state_->variant_for(inputs);
  const std::vector<std::shared_ptr<const Segment>> first = {variant.segments->first(inputs)};
  BuildReport other = report();
  describe_run(other, inputs, first[0]->stage.last() ? first : variant.tuned);
  return other;
}

const Interface& Engine::interface() const { return state_->interface; }
const BuildReport& Engine::report() const { return state_->report; }
const Blueprint& Engine::blueprint() const { return state_->blueprint; }
Target& Engine::target() const { return *state_->target; }

Segments& Engine::segments_for(std::span<const TensorType> inputs) const {
  return *state_->variant_for(inputs).segments;
}

}  // namespace planish
