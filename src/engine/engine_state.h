// What an engine holds, and the build that fills it in.
#pragma once

#include <deque>

#include "engine/segments.h"

namespace planish {

// The model, compiled for one profile of shapes.
struct Variant {
  const InputShapes& shapes;
  std::vector<std::vector<TensorType>> samples;  // Valid input types; it is tuned at the first.
  std::unique_ptr<Planner> planner;              // Once the engine is built, used only under the lock of `segments`.
  std::unique_ptr<Segments> segments;
  std::vector<std::shared_ptr<const Segment>> tuned;
};

struct Engine::State {
  Blueprint blueprint;
  Interface interface;
  BuildReport report;
  std::unique_ptr<Target> target;
  std::unique_ptr<WeightStore> weights;
  std::vector<InputShapes> profiles;
  std::deque<Variant> variants;  // One for each.

  const Variant& variant_for(std::span<const TensorType> inputs) const;
};

// `engine` is the one that owns `state`, of which only the blueprint is set.
void build_engine(const Engine& engine, Engine::State& state, const RuntimeOptions& options);

std::unique_ptr<Target> make_target(const RuntimeOptions& options);

}  // namespace planish
