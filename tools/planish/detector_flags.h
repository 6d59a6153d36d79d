// The flags that configure a detector, for every command that has one.
#pragma once

#include "planish/grammar.h"
#include "vision/detector.h"

namespace planish::cli {

// What `options` already holds is the command's default.
void add_detector_flags(Grammar& grammar, vision::DetectOptions& options);

}  // namespace planish::cli
