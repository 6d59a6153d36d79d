// Here and not with the backend's tests, as it borrows the CPU's memory and queue.
#include "backend/tuner.h"

#include <gmock/gmock.h>

#include "backend/reference_tactic.h"
#include "base/log.h"
#include "cpu/target.h"
#include "ir/ops/gather.h"
#include "support/scratch_folder.h"
#include "support/steps.h"

namespace planish {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

double clock_seconds = 0;  // Kernels move it, so that no test depends on real time.

class FakeQueue final : public Queue {
 public:
  explicit FakeQueue(std::unique_ptr<Queue> real) : real_(std::move(real)) {}
  void upload(std::byte* to, const std::byte* from, int64_t bytes) override { real_->upload(to, from, bytes); }
  void download(std::byte* to, const std::byte* from, int64_t bytes) override { real_->download(to, from, bytes); }
  void synchronize() override {}
  std::unique_ptr<Recording> record(size_t /*count*/, const EnqueueStep& /*enqueue*/) override { return nullptr; }
  double seconds(const std::function<void()>& enqueue) override {
    clock_seconds = 0;
    enqueue();
    return clock_seconds;
  }
  void fill(std::byte* to, uint8_t value, int64_t bytes) override { real_->fill(to, value, bytes); }
  void fill_random(std::byte* to, DType dtype, int64_t count, uint32_t seed) override {
    real_->fill_random(to, dtype, count, seed);
  }
  Difference compare(const std::byte* a, const std::byte* b, DType dtype, int64_t count) override {
    return real_->compare(a, b, dtype, count);
  }

 private:
  std::unique_ptr<Queue> real_;
};

struct FakeTactic {
  std::string name;
  double seconds = 0;
  std::optional<int> spoiled;  // An element that it overwrites, counted from the output's first.
};

class FakeKernel final : public Kernel {
 public:
  FakeKernel(FakeTactic tactic, std::shared_ptr<const Kernel> right)
      : tactic_(std::move(tactic)), right_(std::move(right)) {}
  void run(Queue& queue, const Launch& launch) const override {
    right_->run(queue, launch);
    if (tactic_.spoiled) reinterpret_cast<float*>(launch.outputs[0])[*tactic_.spoiled] = 7;
    clock_seconds += tactic_.seconds;
  }

 private:
  FakeTactic tactic_;
  std::shared_ptr<const Kernel> right_;
};

class FakeTarget final : public Target {
 public:
  std::vector<FakeTactic> offered;

  const TargetTraits& traits() const override { return real_->traits(); }
  Precision precision_for(Precision wanted) const override { return wanted; }
  std::vector<Tactic> tactics(const Step& step, const TacticQuery& /*query*/) const override {
    std::vector<Tactic> found;
    found.reserve(offered.size());
    for (const FakeTactic& fake : offered)
      found.push_back({.name = fake.name, .source = fake.name, .prepare = [this, fake, &step](WeightStore& weights) {
                         if (!is_compiled(fake.name)) fail("NVRTC hangs");
                         return std::make_shared<FakeKernel>(fake, reference_tactic(step).prepare(weights));
                       }});
    return found;
  }
  bool is_compiled(const std::string& source) const override { return source != "uncompiled"; }
  Memory allocate(int64_t bytes) override { return real_->allocate(bytes); }
  Memory adopt(const Tensor& tensor) override { return real_->adopt(tensor); }
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<FakeQueue>(real_->make_queue()); }

 private:
  std::unique_ptr<Target> real_ = make_cpu_target(1);
};

struct Tuner : ::testing::Test {
  testing::ScratchFolder cache;
  FakeTarget target;
  WeightStore weights{target};
  Schedule schedule{.steps = {testing::conv_step({{1, 8, 3, 3}, 8, Window::unit(2)}, Precision::kFp32)}};
  std::vector<std::string> notices;

  void SetUp() override {
    setenv("PLANISH_CACHE_DIR", cache.path().c_str(), 1);
    set_listener({.notice = [this](std::string_view text) { notices.emplace_back(text); }});
  }
  void TearDown() override { set_listener({}); }
  Tuning tune(const TuningRequest& request = {}, Effort effort = Effort::kNormal) {
    TuningSession session(target);
    session.effort = effort;
    return choose_tactics(session, weights, schedule, request);
  }
};

TEST_F(Tuner, TheFastestRightTacticWins) {
  target.offered = {{"slow", 3}, {"wrong", 0.5, 0}, {"overruns", 0.5, 8}, {"fast", 1}, {"plain", 9}};
  EXPECT_EQ(tune().tactics[0].name, "fast");
  EXPECT_THAT(notices, ElementsAre(HasSubstr("wrong"), HasSubstr("overruns")));
}

TEST_F(Tuner, TheReferenceRunsWhereAllAreWrong) {
  target.offered = {{"a", 1, 0}, {"b", 1, 0}};
  const Tuning first = tune();
  EXPECT_TRUE(first.tactics[0].on_host);
  EXPECT_TRUE(tune({.measure = false, .known = first.winners}).tactics[0].on_host);
}

TEST_F(Tuner, WinnersAreCachedUnlessDamagedOrGone) {
  target.offered = {{"slow", 3}, {"fast", 1}, {"plain", 9}};
  EXPECT_EQ(tune().timed, 3);
  EXPECT_EQ(tune().timed, 0);
  EXPECT_EQ(tune({.measure = false}).tactics[0].name, "fast");

  target.offered[1].name = "renamed";
  EXPECT_EQ(tune().tactics[0].name, "renamed");
  for (const auto& file : std::filesystem::directory_iterator(cache.path() / "timings"))
    std::filesystem::resize_file(file, file.file_size() - 2);
  EXPECT_EQ(tune().timed, 3);
}

TEST_F(Tuner, EachLevelLooksFurtherAndServesThoseBelow) {
  for (int i = 0; i < 30; ++i) target.offered.push_back({std::to_string(i), 100.0 - i});
  const Tuning quick = tune({}, Effort::kQuick);
  EXPECT_EQ(quick.tactics[0].name, "3");
  const Tuning normal = tune({.known = quick.winners});
  EXPECT_EQ(normal.tactics[0].name, "23");
  EXPECT_EQ(tune({.known = normal.winners}, Effort::kExhaustive).tactics[0].name, "29");
  const Tuning again = tune({}, Effort::kQuick);
  EXPECT_EQ(std::pair(again.tactics[0].name, again.timed), std::pair(std::string("29"), int64_t{0}));
}

TEST_F(Tuner, AWrongBaselineIsFoundOutByTheReference) {
  schedule.steps = {testing::conv_step({{1, 64, 17, 17}, 64, Window::unit(2)}, Precision::kFp32)};
  target.offered = {{"right", 3}, {"plain", 1, 0}};
  EXPECT_EQ(tune().tactics[0].name, "right");
  EXPECT_THAT(notices, ElementsAre(HasSubstr("plain")));
}

TEST_F(Tuner, IndicesThatTheReferenceRefusesAreReplaced) {
  const auto dense = [](DType dtype, const Shape& shape) { return testing::stored(dtype, Layout::dense(shape)); };
  schedule.steps = {testing::make_step(Gather{0}, {dense(DType::kFloat32, {1, 4}), dense(DType::kInt64, {32})},
                                       {dense(DType::kFloat32, {32, 4})})};
  target.offered = {{"wrong", 0.5, 0}, {"fast", 1}, {"plain", 9}};
  EXPECT_EQ(tune().tactics[0].name, "fast");
}

TEST_F(Tuner, ATacticThatDoesNotCompileGivesWay) {
  target.offered = {{"uncompiled", 1}, {"next", 3}, {"fast", 2}};
  const Tuning guessed = tune({.measure = false});
  EXPECT_EQ(guessed.tactics[0].name, "next");
  EXPECT_EQ(tune({.measure = false, .known = guessed.winners}).tactics[0].name, "next");
  EXPECT_EQ(tune().tactics[0].name, "fast");
  EXPECT_THAT(notices, ElementsAre(HasSubstr("NVRTC hangs"), HasSubstr("NVRTC hangs")));
}

TEST_F(Tuner, AGuessHoldsUntilItIsMeasured) {
  target.offered = {{"guess", 3}, {"fast", 1}};
  const Winners guessed = tune({.measure = false}).winners;
  EXPECT_EQ(tune({.known = guessed}).tactics[0].name, "fast");
  EXPECT_EQ(tune({.measure = false, .known = guessed}).tactics[0].name, "guess");
}

}  // namespace
}  // namespace planish
