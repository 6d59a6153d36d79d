#include "engine/context.h"

#include "backend/runner.h"
#include "engine/lru_cache.h"
#include "engine/plan.h"

namespace planish {
namespace {

constexpr size_t kCachedRunners = 8;

// Memory that grows when it must, and never shrinks.
class GrowingBuffer {
 public:
  std::byte* reserve(Target& target, Queue& queue, int64_t bytes) {
    // On the CPU, results share this memory: while one is held, later runs go elsewhere.
    if (!memory_ || bytes > bytes_ || memory_.use_count() > 1) {
      queue.synchronize();
      memory_.reset();
      memory_ = target.allocate(bytes);
      bytes_ = bytes;
    }
    return memory_.get();
  }
  const Memory& memory() const { return memory_; }

 private:
  Memory memory_;
  int64_t bytes_ = 0;
};

bool is_aligned(const std::byte* address) { return reinterpret_cast<uintptr_t>(address) % kBufferAlignment == 0; }

}  // namespace

struct Context::State {
  struct Running {
    std::shared_ptr<const Plan> plan;
    Runner runner;
  };

  const Engine& engine;
  Target& target = engine.target();
  const std::unique_ptr<Queue> queue = target.make_queue();
  GrowingBuffer workspace;
  std::vector<GrowingBuffer> staging;  // For host tensors: the inputs, then the outputs.
  std::vector<Tensor> held_inputs;     // Those that the CPU reads in place.
  std::vector<std::byte*> boundary;
  bool owns_outputs = false;
  LruCache<const Plan*, Running> runners{kCachedRunners};
  Running* current = nullptr;

  explicit State(const Engine& source) : engine(source) {}

  const Schedule& schedule() const {
    if (!current) fail("set the inputs, or their shapes, before running");
    return current->plan->schedule;
  }

  void bind_own_outputs() {
    const Schedule& steps = schedule();
    for (size_t i = steps.inputs.size(); i < boundary.size(); ++i)
      boundary[i] = staging[i].reserve(target, *queue, steps.outputs[i - steps.inputs.size()].bytes());
  }

  Runner& bound_runner() {
    const int64_t bytes = workspace_bytes(schedule(), current->plan->steps);
    if (boundary.size() != schedule().boundary_buffers()) fail("bind the inputs and outputs before running");
    if (owns_outputs) bind_own_outputs();
    current->runner.bind(boundary, workspace.reserve(target, *queue, bytes));
    return current->runner;
  }
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine)) {}

Context::~Context() {
  try {
    state_->queue->synchronize();    // Work in flight uses the memory that is about to be freed.
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a device that has failed has no work in flight.
  }
}

Queue& Context::queue() { return *state_->queue; }

const std::vector<TensorType>& Context::set_shapes(std::span<const TensorType> inputs) {
  State& state = *state_;
  std::shared_ptr<const Plan> plan = state.engine.plan(inputs);
  const Plan* key = plan.get();
  state.boundary.clear();
  state.current = state.runners.find([&](const Plan* other) { return other == key; });
  if (!state.current) {
    state.queue->synchronize();  // The plan that makes way may still be running.
    state.current = &state.runners.insert(key, {std::move(plan), Runner(key->schedule, key->steps, *state.queue)});
  }
  return key->schedule.outputs;
}

void Context::bind(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs) {
  State& state = *state_;
  const Schedule& schedule = state.schedule();
  if (inputs.size() != schedule.inputs.size() || outputs.size() != schedule.outputs.size())
    fail("the model has {} input(s) and {} output(s), but {} and {} were bound", schedule.inputs.size(),
         schedule.outputs.size(), inputs.size(), outputs.size());
  const auto check = [](std::span<std::byte* const> addresses, const std::vector<TensorType>& types,
                        const std::vector<TensorInfo>& names) {
    for (size_t i = 0; i < addresses.size(); ++i)
      if (types[i].count() > 0 && (!addresses[i] || !is_aligned(addresses[i])))
        fail("the address of \"{}\" is null, or not a multiple of {}", names[i].name, kBufferAlignment);
  };
  check(inputs, schedule.inputs, state.engine.interface().inputs);
  check(outputs, schedule.outputs, state.engine.interface().outputs);
  state.boundary.assign(inputs.begin(), inputs.end());
  state.boundary.insert(state.boundary.end(), outputs.begin(), outputs.end());
  state.owns_outputs = false;
}

void Context::set_inputs(Tensors inputs) {
  State& state = *state_;
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  const size_t outputs = set_shapes(types).size();
  state.staging.resize(inputs.size() + outputs);
  state.held_inputs.clear();
  std::vector<std::byte*> boundary(state.staging.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (state.target.traits().host_memory && is_aligned(inputs[i].data())) {
      boundary[i] = state.held_inputs.emplace_back(inputs[i]).data();
    } else {
      boundary[i] = state.staging[i].reserve(state.target, *state.queue, inputs[i].bytes());
      if (inputs[i].count() > 0) state.queue->upload(boundary[i], inputs[i].data(), inputs[i].bytes());
    }
  }
  state.boundary = std::move(boundary);
  state.owns_outputs = true;
}

void Context::enqueue() { state_->bound_runner().enqueue(); }

std::vector<Tensor> Context::outputs() {
  State& state = *state_;
  const Schedule& schedule = state.schedule();
  PLANISH_ASSERT(state.owns_outputs);
  state.queue->synchronize();
  std::vector<Tensor> results;
  for (const TensorType& type : schedule.outputs) {
    const Memory& memory = state.staging[schedule.inputs.size() + results.size()].memory();
    if (state.target.traits().host_memory) {
      results.emplace_back(type, memory);
    } else if (const Tensor& result = results.emplace_back(type); type.count() > 0) {
      state.queue->download(result.data(), memory.get(), type.bytes());
    }
  }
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
    if (!state_->target.traits().host_memory) enqueue();
    seconds.push_back(state_->queue->seconds([&] { enqueue(); }));
  }
  return seconds;
}

std::vector<Context::LayerTime> Context::profile() {
  enqueue();
  const std::vector<double> seconds = state_->bound_runner().profile();
  std::vector<LayerTime> times;
  for (size_t i = 0; i < seconds.size(); ++i) times.push_back({describe(state_->current->plan->steps[i]), seconds[i]});
  return times;
}

}  // namespace planish
