// A model compiled for one target.
#pragma once

#include "engine/blueprint.h"

namespace planish {

class Segments;

struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;  // -1 for an extent that varies.
};

struct Interface {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

// The inputs and outputs in declared order. It compiles nothing and needs no device. Where the model cannot be
// lowered, the outputs are as the model declares them.
Interface interface_of(const Blueprint& blueprint);
// The same at the shapes that the first profile is tuned at. Fails if those are not valid.
Interface interface_at_opt(const Blueprint& blueprint);

struct LayerInfo {
  std::string op;                  // "Conv"
  std::string shape;               // Of its first output: "float16[1,64,80,80]".
  std::vector<std::string> nodes;  // The user's nodes that were fused into it.
  std::string tactic;
  bool fallback = false;  // It runs the reference, on the host.
  bool integers = false;  // It multiplies 8-bit integers.
  int64_t flops = 0;
  int64_t bytes = 0;  // The least it must read and write.
};

struct BuildReport {
  std::string device;                      // "cpu" or "cuda:0".
  std::string device_name;                 // "NVIDIA H100 80GB HBM3".
  Precision precision = Precision::kFp32;  // What the target computes in.
  std::vector<Shape> input_shapes;         // What its first profile was tuned at; the rest is for these shapes too.
  size_t model_nodes = 0;
  std::vector<LayerInfo> layers;
  bool all_layers = true;  // Not if made-up inputs stop short of the end of a model whose shapes depend on data.
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t tactics_timed = 0;
  double seconds = 0;
  double device_seconds = 0;  // The part of those that starting the driver and its context took.
};

// Thread-safe. Run it through a Context.
class Engine {
 public:
  // Lowers, fuses, tunes and compiles, skipping what the blueprint already knows.
  Engine(Blueprint blueprint, const RuntimeOptions& options);
  ~Engine();

  const Interface& interface() const;
  const BuildReport& report() const;
  // With the layers and arena of other input types. A model whose shapes depend on data has only report()'s.
  BuildReport report_at(std::span<const TensorType> inputs) const;
  // With what was learnt on this target. Pass it to save_blueprint().
  const Blueprint& blueprint() const;
  Target& target() const;
  // For contexts: those of the profile that suits these inputs best.
  Segments& segments_for(std::span<const TensorType> inputs) const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace planish
