// A model is one segment, unless a shape or a branch depends on the values of tensors. Then it is cut wherever
// lowering must wait for such values, and each segment is made, and cached, when a run first reaches it.
#pragma once

#include <mutex>

#include "engine/input_shapes.h"
#include "engine/lru_cache.h"
#include "engine/planner.h"

namespace planish {

// Immutable.
struct Segment {
  onnx::Stage stage;                 // Its graph is kept only if there is no plan.
  std::shared_ptr<const Plan> plan;  // Null: too small to be worth one, so the references run on the host.
  onnx::Lowering rest;
  size_t model_inputs = 0;    // How many there are.
  Digest path;                // Of the input types and the answers that lead here.
  bool follows_data = false;  // An answer on the way was computed, and not a model's input.
};

// One layer for a segment that has no plan.
LayerInfo describe(const Segment& segment);

// Thread-safe.
class Segments {
 public:
  using MakePlan = std::function<std::shared_ptr<const Plan>(Graph graph, bool follows_data)>;

  // The first two must outlive it.
  Segments(const onnx::Model& model, const InputShapes& shapes, MakePlan make_plan);

  // Fails, naming the input or the node, if the types do not suit the model.
  std::shared_ptr<const Segment> first(std::span<const TensorType> inputs);
  std::shared_ptr<const Segment> after(const Segment& segment, Tensors answers);

  // Keeps for good the segments made so far, and with them the weights, and returns them in the order made. From now
  // on, plans are made the new way.
  std::vector<std::shared_ptr<const Segment>> pin(MakePlan make_plan);

 private:
  std::shared_ptr<const Segment> finish(Segment segment, bool whole_model);
  std::shared_ptr<const Segment> cached(const Digest& path);

  const onnx::Model& model_;
  const InputShapes& shapes_;
  std::mutex mutex_;  // For the rest.
  MakePlan make_plan_;
  bool pinning_ = true;
  std::vector<std::shared_ptr<const Segment>> pinned_;
  LruCache<Digest, std::shared_ptr<const Segment>> planned_{32};      // By path.
  LruCache<Digest, std::shared_ptr<const Segment>> interpreted_{64};  // By path; apart, as a long loop makes many.
  std::map<Digest, std::weak_ptr<const Plan>> plans_;  // By graph: other answers often lead to the same one.
};

}  // namespace planish
