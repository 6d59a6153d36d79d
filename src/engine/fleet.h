// One engine for several kinds of machine, whether or not they are here.
#pragma once

#include "engine/engine.h"

namespace planish {

// "cpu", and the kinds of GPU.
std::vector<std::string> target_kinds();

struct TargetBuild {
  size_t record = 0;     // Which of the blueprint's targets.
  bool present = false;  // Whether it was built on a device of this machine.
  BuildReport report;
  Interface interface;
};

// Builds for one of target_kinds(), and adds or renews that record of the blueprint. A GPU of that kind is used if
// `options.device` allows one.
TargetBuild build_for(const std::string& kind, Blueprint& blueprint, RuntimeOptions options);

// For a blueprint whose model or options have changed: builds again for each of its records but the `fresh` ones.
// A notice names any that this machine cannot build for.
void renew_targets(Blueprint& blueprint, const std::set<std::string>& fresh, const RuntimeOptions& options);

}  // namespace planish
