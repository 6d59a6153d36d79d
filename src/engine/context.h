// The memory and the queue that one thread needs to run an engine on host tensors.
#pragma once

#include "engine/engine.h"

namespace planish {

// A tensor whose items along axis 0 start with these bytes. The rest of it is uninitialised.
Tensor tensor_of_items(const TensorType& type, std::span<const std::span<const std::byte>> items);

// For one thread at a time. The engine must outlive it.
class Context {
 public:
  explicit Context(const Engine& engine);
  ~Context();

  // From host tensors to new host tensors, all in declared order.
  std::vector<Tensor> run(Tensors inputs);

  // The same in three parts. Between set_inputs() and outputs(), enqueue() may be repeated, and allocates nothing.
  // On the CPU the inputs are read in place.
  void set_inputs(Tensors inputs);
  void enqueue();
  std::vector<Tensor> outputs();
  // The first input is given as the bytes at the start of each of its items; see tensor_of_items().
  void set_inputs(const TensorType& first, std::span<const std::span<const std::byte>> items, Tensors rest);

  Queue& queue();

  // The seconds of each of `runs` runs on the current inputs, on the target's clock.
  std::vector<double> time_runs(int runs);

  struct LayerTime {
    LayerInfo layer;
    double seconds = 0;
  };
  // What each layer adds to a run on the current inputs.
  std::vector<LayerTime> profile();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace planish
