// What the user decides about an engine.
#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/effort.h"
#include "backend/precision.h"
#include "passes/quantization.h"

namespace planish {

// Shapes by input name. The engine is tuned at `opt`, and refuses shapes outside `min` and `max`. Any may be left out.
struct Profile {
  std::map<std::string, Shape> min;
  std::map<std::string, Shape> opt;
  std::map<std::string, Shape> max;

  bool operator==(const Profile&) const = default;
};

// For the nodes whose names match, as in a shell.
struct LayerPrecision {
  std::string pattern;
  Precision precision = Precision::kFp32;

  bool operator==(const LayerPrecision&) const = default;
};

// The nodes of layers whose tensors came near the end of float16 on sample data. Only an fp16 engine heeds them.
struct Overflows {
  std::set<std::string> results;  // These are stored in float32.
  std::set<std::string> factors;  // These layers multiply such a tensor, and do so with float32's range.

  bool operator==(const Overflows&) const = default;
};

// Kept in the engine file.
struct BuildOptions {
  std::optional<Precision> precision;  // Unset: the model's own.
  std::vector<Profile> profiles;       // Each is tuned; a run takes the one whose bounds and `opt` fit it best.
  std::optional<int64_t> workspace;    // The most bytes of scratch memory that a tactic may ask for.
  std::vector<LayerPrecision> layer_precisions;  // The last that matches a node counts.
  Overflows overflows;
  // Only an int8 engine heeds these two.
  TensorRanges ranges;           // From calibration.
  std::set<std::string> lifted;  // The nodes of the layers that an accuracy budget keeps in floating point.

  bool operator==(const BuildOptions&) const = default;
};

struct Device {
  enum class Kind { kAuto, kCpu, kCuda };  // kAuto: the first GPU if there is one.
  Kind kind = Kind::kAuto;
  int ordinal = 0;
};

// Chosen anew each time an engine is opened.
struct RuntimeOptions {
  Device device;
  int threads = 0;  // On the CPU. 0: as many as there are cores.
  // Time the tactics of steps for which neither the engine nor the timing cache has a winner. If not, guess.
  bool tune = true;
  Effort effort = Effort::kNormal;
  std::vector<std::string> timing_caches;  // Files to read, besides the cache folder. The first is also added to.
  bool require_tuned = false;              // Time nothing, and fail where a step has no measured winner.
  bool may_compile = true;                 // If not, fail where neither the engine nor the cache folder holds a kernel.
  std::string absent_gpu;                  // If set, a kind of GPU to build for, in place of `device`.
};

}  // namespace planish
