#include "engine/context.h"

#include "engine/segment_walk.h"

namespace planish {
namespace {

int64_t item_offset(const TensorType& type, size_t item, size_t bytes) {
  PLANISH_ASSERT(type.rank() > 0 && item < type.shape[0] && bytes <= type.bytes() / type.shape[0]);
  return static_cast<int64_t>(item) * (type.bytes() / type.shape[0]);
}

}  // namespace

Tensor tensor_of_items(const TensorType& type, std::span<const std::span<const std::byte>> items) {
  Tensor tensor(type);
  for (size_t i = 0; i < items.size(); ++i)
    std::copy(items[i].begin(), items[i].end(), tensor.data() + item_offset(type, i, items[i].size()));
  return tensor;
}

struct Context::State {
  const Engine& engine;
  Executor executor{engine.target()};
  SegmentWalk walk{executor};
  Segments* segments = nullptr;
  std::shared_ptr<const Segment> first;
  std::vector<Tensor> inputs;          // From set_inputs(): the CPU reads them in place.
  std::vector<GrowingBuffer> staging;  // For host tensors: the inputs, then the outputs.
  std::vector<std::byte*> boundary;
  enum class Phase { kNew, kGivenTensors, kRanOnTensors } phase = Phase::kNew;

  explicit State(const Engine& source) : engine(source) {}

  bool is_one_segment() const { return first->stage.last(); }

  void take_inputs(Tensors given) {
    std::vector<TensorType> types;
    for (const Tensor& input : given) types.push_back(input.type());
    phase = Phase::kNew;
    segments = &engine.segments_for(types);
    first = segments->first(types);
    inputs.assign(given.begin(), given.end());
    staging.resize(given.size() + engine.interface().outputs.size());
    boundary.resize(staging.size());
  }

  Runner& bound_runner() {
    const Schedule& schedule = first->plan->schedule;
    for (size_t i = inputs.size(); i < boundary.size(); ++i)
      boundary[i] =
          staging[i].reserve(executor.target(), executor.queue(), schedule.outputs[i - inputs.size()].bytes());
    return executor.bind(first->plan, boundary);
  }
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine)) {}

Context::~Context() {
  try {
    queue().synchronize();           // Work in flight uses the memory that is about to be freed.
  } catch (const std::exception&) {  // A device that has failed has none.
  }
}

Queue& Context::queue() { return state_->executor.queue(); }

void Context::set_inputs(Tensors inputs) {
  State& state = *state_;
  state.take_inputs(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) state.boundary[i] = state.executor.to_target(inputs[i], state.staging[i]);
  state.phase = State::Phase::kGivenTensors;
}

void Context::set_inputs(const TensorType& first, std::span<const std::span<const std::byte>> items, Tensors rest) {
  State& state = *state_;
  std::vector<Tensor> inputs = {Tensor(first, nullptr)};
  inputs.insert(inputs.end(), rest.begin(), rest.end());
  state.take_inputs(inputs);
  if (!state.is_one_segment()) {  // Later segments may read the host's copy.
    inputs[0] = tensor_of_items(first, items);
    return set_inputs(inputs);
  }
  state.boundary[0] = state.staging[0].reserve(state.executor.target(), queue(), first.bytes());
  for (size_t i = 0; i < items.size(); ++i)
    queue().upload(state.boundary[0] + item_offset(first, i, items[i].size()), items[i].data(), std::ssize(items[i]));
  for (size_t i = 1; i < inputs.size(); ++i) state.boundary[i] = state.executor.to_target(inputs[i], state.staging[i]);
  state.phase = State::Phase::kGivenTensors;
}

void Context::enqueue() {
  State& state = *state_;
  if (state.phase == State::Phase::kNew) fail("set the inputs before running");
  state.phase = State::Phase::kGivenTensors;  // Should this run fail.
  if (state.is_one_segment()) {
    state.bound_runner().enqueue();
  } else {
    state.walk.run(*state.segments, state.first, state.inputs, state.boundary);
  }
  state.phase = State::Phase::kRanOnTensors;
}

std::vector<Tensor> Context::outputs() {
  State& state = *state_;
  if (state.phase != State::Phase::kRanOnTensors) fail("there are no outputs: set the inputs and run first");
  if (!state.is_one_segment()) return state.walk.outputs();
  std::vector<Tensor> results;
  for (const TensorType& type : state.first->plan->schedule.outputs)
    results.push_back(state.executor.to_host(type, state.staging[state.inputs.size() + results.size()].memory()));
  return results;
}

std::vector<Tensor> Context::run(Tensors inputs) {
  set_inputs(inputs);
  enqueue();
  return outputs();
}

std::vector<double> Context::time_runs(int runs) {
  std::vector<double> seconds;
  for (int run = 0; run < runs; ++run) {
    // With a run ahead of it, a GPU does not wait for the host between the two clock readings.
    if (!state_->executor.target().traits().host_memory) enqueue();
    seconds.push_back(queue().seconds([&] { enqueue(); }));
  }
  return seconds;
}

std::vector<Context::LayerTime> Context::profile() {
  State& state = *state_;
  enqueue();
  std::vector<LayerTime> times;
  if (!state.is_one_segment()) {
    state.walk.run(*state.segments, state.first, state.inputs, state.boundary, &times);
    return times;
  }
  const std::vector<double> seconds = state.bound_runner().profile();
  for (size_t i = 0; i < seconds.size(); ++i) times.push_back({describe(state.first->plan->steps[i]), seconds[i]});
  return times;
}

}  // namespace planish
