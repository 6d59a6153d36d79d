// What needs a GPU: every tactic against the reference, and the queue.
#include <gtest/gtest.h>

#include <thread>

#include "backend/prepared_step.h"
#include "backend/weight_store.h"
#include "cuda/target.h"
#include "ir/ops/pointwise.h"
#include "problems.h"
#include "support/steps.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

class Gpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cuda_device_count() == 0) GTEST_SKIP() << "this machine has no NVIDIA GPU";
    target_ = make_cuda_target(0);
  }

  std::unique_ptr<Target> target_;
};

class GpuFamily : public Gpu, public ::testing::WithParamInterface<Family> {};

TEST_P(GpuFamily, EveryTacticIsRight) {
  const std::vector<Step> steps = GetParam().steps();
  std::vector<std::string> sources;
  for (const Step& step : steps)
    for (const Tactic& tactic : target_->tactics(step, {})) sources.push_back(tactic.source);
  target_->compile(sources);
  for (const Step& step : steps) expect_every_tactic_right(*target_, step);
}

INSTANTIATE_TEST_SUITE_P(, GpuFamily, ::testing::ValuesIn(kFamilies), [](const auto& info) { return info.param.name; });

TEST_F(Gpu, ATilingChosenAtOneShapeIsRightAtOthers) {
  const auto at = [](const Shape& input) { return conv_step({input, 32, square_window(3, 1, 1)}, Precision::kFp16); };
  const Step small = at({1, 16, 5, 3});
  const Step large = at({4, 16, 120, 100});
  for (const auto& [tuned, other] : {std::pair(&small, &large), std::pair(&large, &small)}) {
    const std::string name = target_->tactics(*tuned, {.dynamic = true})[0].name;
    expect_every_tactic_right(*target_, *other, {.dynamic = true, .wanted = name});
  }
}

// y = x + 1, ready to run.
struct Increment {
  static constexpr int64_t kCount = 1 << 20;
  const Operand operand = stored(DType::kFloat32, Layout::dense({kCount}));
  const Step step =
      make_step(Pointwise{expression(1, [](std::span<const Term> x) { return x[0] + 1; })}, {operand}, {operand});
  std::string source;
  std::optional<PreparedStep> prepared;

  explicit Increment(Target& target) {
    const Tactic tactic = target.tactics(step, {})[0];
    source = tactic.source;
    target.compile({&source, 1});
    WeightStore weights(target);
    prepared.emplace(step, tactic, weights);
  }

  void run(Queue& queue, const Memory& x, const Memory& y) const {
    std::vector<std::byte*> addresses;
    prepared->run(queue, std::array{x.get(), y.get()}, nullptr, addresses);
  }
};

Memory zeros(Target& target) { return target.adopt(Tensor::zeros({DType::kFloat32, {Increment::kCount}})); }

int64_t count_of(float value, Queue& queue, const Memory& memory) {
  std::vector<float> values(Increment::kCount);
  queue.download(reinterpret_cast<std::byte*>(values.data()), memory.get(), Increment::kCount * sizeof(float));
  return std::count(values.begin(), values.end(), value);
}

TEST_F(Gpu, ARecordingKeepsItsOrderAndTakesNewAddresses) {
  constexpr size_t kSteps = 20;
  const Increment increment(*target_);
  const std::unique_ptr<Queue> queue = target_->make_queue();
  const Memory input = zeros(*target_);
  const Memory arena[] = {zeros(*target_), zeros(*target_)};
  const Memory first = zeros(*target_);
  Memory output = first;
  const EnqueueStep enqueue = [&](size_t i) {
    increment.run(*queue, i == 0 ? input : arena[i % 2], i + 1 == kSteps ? output : arena[1 - i % 2]);
  };
  const std::unique_ptr<Recording> recording = queue->record(kSteps, enqueue);
  EXPECT_EQ(count_of(0, *queue, first), Increment::kCount);
  recording->replay();
  output = zeros(*target_);
  recording->patch(kSteps - 1, enqueue);
  recording->replay();
  EXPECT_EQ(count_of(kSteps, *queue, first), Increment::kCount);
  EXPECT_EQ(count_of(kSteps, *queue, output), Increment::kCount);
}

TEST_F(Gpu, BranchesThatRunSideBySideKeepTheirOwnOrder) {
  constexpr size_t kBranches = 3;
  constexpr size_t kRounds = 20;
  const Increment increment(*target_);
  const std::unique_ptr<Queue> queue = target_->make_queue();
  std::vector<Memory> buffers(2 * kBranches);
  for (Memory& buffer : buffers) buffer = zeros(*target_);
  const std::unique_ptr<Recording> recording = queue->record(kBranches * kRounds, [&](size_t i) {
    increment.run(*queue, buffers[i % buffers.size()], buffers[(i + kBranches) % buffers.size()]);
  });
  for (int i = 0; i < 10; ++i) recording->replay();
  for (size_t i = 0; i < kBranches; ++i) EXPECT_EQ(count_of(10 * kRounds, *queue, buffers[i]), Increment::kCount);
}

TEST_F(Gpu, AQueueSurvivesAFailedRecordingAndWorksFromAnyThread) {
  const Increment increment(*target_);
  const std::unique_ptr<Queue> queue = target_->make_queue();
  const Memory x = zeros(*target_);
  const Memory y = zeros(*target_);
  EXPECT_THROW(queue->record(1, [](size_t) { fail("no"); }), Error);
  std::thread([&] { increment.run(*queue, x, y); }).join();
  EXPECT_EQ(count_of(1, *queue, y), Increment::kCount);
}

TEST_F(Gpu, BinariesTakeThePlaceOfTheCompiler) {
  const Increment original(*target_);
  const std::unique_ptr<Target> other = make_cuda_target(0);
  other->add_binaries(target_->binaries({&original.source, 1}));
  const Increment increment(*other);
  EXPECT_EQ(other->compilations(), 0);
  const std::unique_ptr<Queue> queue = other->make_queue();
  const Memory y = zeros(*other);
  increment.run(*queue, zeros(*other), y);
  EXPECT_EQ(count_of(1, *queue, y), Increment::kCount);
}

TEST_F(Gpu, ComparisonSeesErrorsAndNans) {
  const std::unique_ptr<Queue> queue = target_->make_queue();
  const auto compare = [&](const std::vector<double>& found, const std::vector<double>& expected) {
    const auto put = [&](const auto& values) {
      return target_->adopt(Tensor::from_doubles({DType::kFloat16, {3}}, values));
    };
    return queue->compare(put(found).get(), put(expected).get(), DType::kFloat16, 3);
  };
  EXPECT_EQ(compare({1, 5, NAN}, {1, 2, NAN}).error, 9);
  EXPECT_EQ(compare({1, 5, NAN}, {1, 2, NAN}).norm, 5);
  EXPECT_EQ(compare({1, NAN, 3}, {1, 2, 3}).error, INFINITY);
  const auto byte = [&](double value) {
    return target_->adopt(Tensor::from_doubles({DType::kUint8, {1}}, {&value, 1}));
  };
  EXPECT_EQ(queue->compare(byte(127).get(), byte(128).get(), DType::kUint8, 1).error, 1);

  const Memory random = zeros(*target_);
  queue->fill_random(random.get(), DType::kFloat32, Increment::kCount, 1);
  EXPECT_NEAR(queue->compare(random.get(), random.get(), DType::kFloat32, Increment::kCount).norm / Increment::kCount,
              1.0 / 3, 0.01);
}

TEST_F(Gpu, SaysWhenMemoryRunsOut) {
  try {
    target_->allocate(int64_t{1} << 42);
    ADD_FAILURE() << "allocated 4 TiB";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("the GPU is out of memory")) << error.what();
  }
}

TEST(CudaTarget, RefusesADeviceThatIsNotThere) { EXPECT_THROW(make_cuda_target(cuda_device_count()), Error); }

}  // namespace
}  // namespace planish::testing
