// Runs an engine layer by layer beside the references, to find where and why the two part.
#pragma once

#include "accuracy/deviation.h"
#include "engine/segments.h"

namespace planish::accuracy {

struct Finding {
  enum class Cause : uint8_t {
    kRounding,     // The layer is right for its inputs, and the error has added up.
    kOverflow,     // Of the type that its result or its weights are stored in.
    kTactic,       // The layer's kernel is wrong for the inputs that it had.
    kNarrowModel,  // The references overflow the model's own float16, and the engine does not.
    kModel,        // The references give NaNs here too.
  };

  Cause cause = Cause::kRounding;
  LayerInfo layer;
  Deviation deviation;
};

struct TraceOptions {
  double tolerance = 0;         // Of the error that has added up at a layer.
  double tactic_tolerance = 0;  // Of the error that one layer makes.
  bool every_tactic = false;    // Check them all, and not only that of the first layer past the tolerance.
};

class Tracer {
 public:
  // A tensor as the engine has it, and as the references have it when nothing is stored narrow.
  struct Twin {
    Tensor found;
    Tensor expected;
  };

  Tracer(Target& target, TraceOptions options) : target_(target), options_(options) {}

  // Each stops once there is nothing more to find. The references follow the engine's answers to a segment's questions.
  void run(Segments& segments, Tensors inputs);
  std::vector<Twin> run(const Plan& plan, std::span<const Twin> inputs);

  // The first layer past the tolerance; and then, with `every_tactic`, the first wrong tactic if that is another.
  const std::vector<Finding>& findings() const { return findings_; }

 private:
  bool done() const;
  std::vector<Twin> interpret(const Segment& segment, std::span<const Twin> inputs);

  Target& target_;
  const TraceOptions options_;
  std::vector<Finding> findings_;
};

}  // namespace planish::accuracy
