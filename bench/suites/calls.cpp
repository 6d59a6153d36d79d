// The C++ side of calls.py, which loads it and lends it the tensors.
#include <chrono>

#include "planish/planish.hpp"

// The seconds that `calls` runs of a model from float32[count] to the same take, all enqueued and then waited for.
// The outputs take turns, as they do when a caller holds one result while it asks for the next.
extern "C" [[gnu::visibility("default")]] double time_calls(const char* path, bool on_gpu, int64_t count, void* input,
                                                            void* const* outputs, int turns, int calls) {
  planish::Context context{planish::Engine(planish::Model::open(path), {on_gpu ? "device=cuda" : "device=cpu"})};
  const auto buffer = [&](void* data) {
    return planish::Buffer{data, count * sizeof(float), on_gpu ? PLANISH_GPU : PLANISH_HOST};
  };
  const planish::Tensor tensor{PLANISH_FLOAT32, {count}, buffer(input)};
  std::chrono::duration<double> seconds{};
  for (int round = 0; round < 2; ++round) {  // The first warms up.
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      context.set_input(0, tensor);
      context.set_output(0, buffer(outputs[call % turns]));
      context.enqueue(nullptr);
    }
    context.synchronize();
    seconds = std::chrono::steady_clock::now() - start;
  }
  return seconds.count();
}
