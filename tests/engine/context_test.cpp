#include "engine/context.h"

#include <gmock/gmock.h>

#include <thread>

#include "cuda/target.h"
#include "engine/buffer_context.h"
#include "import/onnx/lower.h"
#include "support/tensors.h"

namespace planish {
namespace {

using ::testing::HasSubstr;
using testing::random_tensor;
using testing::relative_error;
using ::testing::ThrowsMessage;

// relu(conv(x)) + x, and a second convolution of that, for any batch, height and width.
std::shared_ptr<const onnx::Model> residual_model() {
  onnx::Model model{.opsets = {{"", 13}}};
  onnx::Graph& graph = model.graph;
  graph.inputs = {{"x", DType::kFloat32, std::vector<onnx::Dimension>{{}, {16}, {}, {}}}};
  graph.outputs = {{"y"}, {"sum"}};
  graph.initializers = {{"w", Constant(random_tensor({DType::kFloat32, {16, 16, 3, 3}}, 1, 0.2))}};
  graph.nodes = {{"first", "Conv", "", {"x", "w"}, {"a"}, {{"pads", std::vector<int64_t>(4, 1)}}},
                 {"relu", "Relu", "", {"a"}, {"b"}},
                 {"add", "Add", "", {"b", "x"}, {"sum"}},
                 {"second", "Conv", "", {"sum", "w"}, {"y"}}};
  return std::make_shared<const onnx::Model>(std::move(model));
}

class Contexts : public ::testing::TestWithParam<Device::Kind> {
 protected:
  void SetUp() override {
    const bool gpu = GetParam() == Device::Kind::kCuda;
    if (gpu && cuda_device_count() == 0) GTEST_SKIP() << "no NVIDIA GPU";
    const BuildOptions options{gpu ? Precision::kFp16 : Precision::kFp32, {{.opt = {{"x", {1, 16, 9, 11}}}}}};
    engine_ = std::make_unique<Engine>(Blueprint{model_, options}, RuntimeOptions{{GetParam()}, 2, false});
  }

  static std::vector<Tensor> input(const Shape& shape, uint32_t seed) {
    return {random_tensor({DType::kFloat32, shape}, seed)};
  }

  void expect_right(Tensors found, Tensors inputs) const {
    const std::vector<Tensor> expected = onnx::interpret(*model_, inputs);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_LT(relative_error(found[i], expected[i]), GetParam() == Device::Kind::kCuda ? 3e-3 : 1e-5);
  }

  std::shared_ptr<const onnx::Model> model_ = residual_model();
  std::unique_ptr<Engine> engine_;
};

TEST_P(Contexts, ALaterRunLeavesHeldResultsAlone) {
  Context context(*engine_);
  std::vector<std::vector<Tensor>> held;
  for (uint32_t seed = 0; seed < 4; ++seed) held.push_back(context.run(input({1, 16, 9, 11}, seed)));
  for (uint32_t seed = 0; seed < 4; ++seed) expect_right(held[seed], input({1, 16, 9, 11}, seed));
}

// More shapes than either cache holds, each often enough to be recorded.
TEST_P(Contexts, NewShapesCompileNothing) {
  Context context(*engine_);
  const int64_t compiled = engine_->target().compilations();
  for (int i = 0; i < 50; ++i) {
    const std::vector<Tensor> x = input({1 + i % 3, 16, 3 + i % 7, 3 + i % 2}, i);
    for (int run = 0; run < 2; ++run) context.run(x);
    expect_right(context.run(x), x);
  }
  EXPECT_EQ(engine_->target().compilations(), compiled);
}

TEST_P(Contexts, AddressesMayChangeForEveryRun) {
  BufferContext context(*engine_);
  const Shape shape = {2, 16, 9, 11};
  context.set_shapes({{{DType::kFloat32, shape}}});
  const std::vector<TensorType>& types = context.output_types();
  std::vector<std::array<Memory, 3>> frames;
  for (uint32_t seed = 0; seed < 6; ++seed) {
    Target& target = engine_->target();
    frames.push_back(
        {target.adopt(input(shape, seed)[0]), target.allocate(types[0].bytes()), target.allocate(types[1].bytes())});
  }
  for (const std::array<Memory, 3>& frame : frames) {  // With no wait in between.
    const auto buffer = [&](int i, int64_t bytes) {
      return CallerBuffer{frame[i].get(), bytes, !engine_->target().traits().host_memory};
    };
    context.enqueue(std::array{buffer(0, 4 * element_count(shape))},
                    std::array{buffer(1, types[0].bytes()), buffer(2, types[1].bytes())}, std::nullopt);
  }
  context.synchronize();
  const std::unique_ptr<Queue> queue = engine_->target().make_queue();
  for (uint32_t seed = 0; seed < frames.size(); ++seed) {
    const std::vector<Tensor> found = {Tensor(types[0]), Tensor(types[1])};
    for (size_t i = 0; i < 2; ++i) queue->download(found[i].data(), frames[seed][i + 1].get(), found[i].bytes());
    expect_right(found, input(shape, seed));
  }
}

TEST_P(Contexts, ThreadsShareAnEngine) {
  const auto x = [](int thread) { return input({1, 16, 20 + thread % 2, 20}, thread); };
  std::vector<std::vector<Tensor>> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (int thread = 0; thread < results.size(); ++thread) {
      threads.emplace_back([&, thread] {
        Context context(*engine_);
        for (int run = 0; run < 20; ++run) results[thread] = context.run(x(thread));
      });
    }
  }
  Context alone(*engine_);
  for (int thread = 0; thread < results.size(); ++thread)
    EXPECT_EQ(relative_error(results[thread][0], alone.run(x(thread))[0]), 0);
}

TEST_P(Contexts, MisuseIsRefusedAndHarmless) {
  Context context(*engine_);
  EXPECT_THAT([&] { context.enqueue(); }, ThrowsMessage<Error>(HasSubstr("set the inputs")));
  context.run(input({1, 16, 9, 11}, 0));
  EXPECT_THAT([&] { context.run(input({1, 15, 9, 11}, 0)); }, ThrowsMessage<Error>(HasSubstr("[1,15,9,11]")));
  EXPECT_THAT([&] { context.run(input({1, 16, 2, 11}, 0)); }, ThrowsMessage<Error>(HasSubstr("\"second\"")));
  EXPECT_THAT([&] { context.outputs(); }, ThrowsMessage<Error>(HasSubstr("no outputs")));
  expect_right(context.run(input({1, 16, 9, 11}, 1)), input({1, 16, 9, 11}, 1));
}

INSTANTIATE_TEST_SUITE_P(, Contexts, ::testing::Values(Device::Kind::kCpu, Device::Kind::kCuda),
                         [](const auto& test) { return test.param == Device::Kind::kCpu ? "cpu" : "cuda"; });

}  // namespace
}  // namespace planish
