// api_threads MODEL DEVICE RUNS: eight threads, a context each, must give the bits that one thread gives. The model
// takes float32[batch,8,6,6]. Driven by tests/python/test_api_threads.py.
#include <atomic>
#include <iostream>
#include <thread>

#include "planish/planish.hpp"

namespace {

constexpr int kThreads = 8;
constexpr int kInputs = 7;

std::vector<float> run(planish::Context& context, int which) {
  const int64_t batch = 1 + which % 3;
  std::vector<float> input(batch * 8 * 6 * 6);
  for (size_t i = 0; i < input.size(); ++i) input[i] = static_cast<float>((i * 37 + which * 11) % 101) / 50 - 1;
  context.set_input(0, {PLANISH_FLOAT32, {batch, 8, 6, 6}, {input.data(), input.size() * sizeof(float)}});
  context.run();
  size_t count = 1;
  for (const int64_t extent : context.output(0).shape) count *= extent;
  std::vector<float> output(count);
  context.copy_output(0, {output.data(), count * sizeof(float)});
  return output;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const planish::Model model = planish::Model::open(argv[1]);
  const planish::Options options = {std::string("device=") + argv[2], "threads=2", "no-tune"};
  std::vector<std::vector<float>> expected(kInputs);
  planish::Context alone{planish::Engine(model, options)};
  for (int which = 0; which < kInputs; ++which) expected[which] = run(alone, which);

  const planish::Engine engine(model, options);  // Another, so that the threads also race to plan each shape.
  const int runs = std::stoi(argv[3]);
  std::atomic<int> same = 0;
  {
    std::vector<std::jthread> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        planish::Context context(engine);
        for (int i = thread; i < thread + runs; ++i) same += run(context, i % kInputs) == expected[i % kInputs] ? 1 : 0;
      });
    }
  }
  std::cout << same << " of " << kThreads * runs << " are the same\n";
  return same == kThreads * runs && expected[0] != expected[3] ? 0 : 1;
}
