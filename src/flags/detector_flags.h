// The flags that configure a detector, for every command that has one.
#pragma once

#include "flags/grammar.h"
#include "vision/recipe.h"

namespace planish::cli {

// What `options` already holds is the command's default.
void add_detector_flags(Grammar& grammar, vision::DetectOptions& options);

// Those of `build` that put the detector into the engine.
class PipelineFlags {
 public:
  void add_to(Grammar& grammar);
  void require_consistent(bool has_pictures = false) const;  // Pictures to pre-process give the detector's flags a use.
  const vision::DetectOptions& detector() const { return options_; }
  void apply(Blueprint& blueprint) const;

 private:
  bool nms_ = false;
  vision::FrameOptions frames_;
  vision::DetectOptions options_;
};

}  // namespace planish::cli
