// An absent GPU also stands in here for the device that opens the engine, as both ask for the same kernels.
#include "engine/fleet.h"

#include <gmock/gmock.h>

#include "backend/tuner.h"
#include "base/log.h"
#include "cuda/nvrtc.h"
#include "engine/context.h"
#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace planish {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kKind = "sm_90a";

struct Fleet : ::testing::Test {
  testing::ScratchFolder folder;
  Blueprint blueprint;
  RuntimeOptions options{.device = {Device::Kind::kCpu}};  // So that no real GPU is used.
  std::vector<std::string> notices;

  void SetUp() override {
    try {
      const cuda::Nvrtc nvrtc({.capability = 90, .driver_version = 13000});
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    setenv("PLANISH_CACHE_DIR", folder.path().c_str(), 1);
    set_listener({.notice = [this](std::string_view text) { notices.emplace_back(text); }});
    onnx::Model model{.opsets = {{"", 13}}};
    model.graph.inputs = {{"x", DType::kFloat32, std::vector<onnx::Dimension>{{1}, {64}, {80}, {80}}}};
    model.graph.outputs = {{"y"}};
    model.graph.initializers = {{"w", Constant(testing::random_tensor({DType::kFloat32, {64, 64, 1, 1}}, 1))}};
    model.graph.nodes = {{"conv", "Conv", "", {"x", "w"}, {"z"}}, {"floor", "Floor", "", {"z"}, {"y"}}};
    blueprint = {std::make_shared<const onnx::Model>(std::move(model)), {Precision::kFp16}};
  }
  void TearDown() override { set_listener({}); }

  // As a machine of that model would have, with these winners.
  void gather(const std::string& model, const Winners& winners) {
    options.timing_caches = {folder.path() / "gathered"};
    TimingCache cache(model, options.timing_caches);
    for (const auto& [key, tactic] : winners) cache.learn(key.substr(0, key.find('?')), {Effort::kNormal, tactic});
    cache.save();
    std::filesystem::remove_all(folder.path() / "timings");
  }

  Engine open() {
    RuntimeOptions opening{.tune = false, .timing_caches = options.timing_caches, .absent_gpu = kKind};
    return {blueprint, opening};
  }
};

TEST_F(Fleet, AGpuWithOtherSmsCompilesNothing) {
  const TargetBuild built = build_for(kKind, blueprint, options);
  gather("sm_90a A slice with 4 SMs", {{"of-another-network", "conv"}});
  const Engine engine = open();
  EXPECT_EQ(engine.target().traits().model, "sm_90a A slice with 4 SMs");
  EXPECT_EQ(engine.target().compilations(), 0);
  EXPECT_THAT(notices, IsEmpty());

  // Left to itself, it would have guessed otherwise.
  const Winners first = std::exchange(blueprint.targets, {})[built.record].tactics;
  build_for(kKind, blueprint, options);
  EXPECT_NE(blueprint.targets[0].tactics, first);
}

TEST_F(Fleet, TimingsOfAnyMachineOfTheKindReplaceGuesses) {
  build_for(kKind, blueprint, options);
  Winners winners = blueprint.targets[0].tactics;
  ASSERT_GT(count_guesses(winners), 0);
  for (auto& [key, tactic] : winners)
    if (tactic.starts_with("sm90_")) tactic = "conv";

  gather("sm_89 Another kind with 58 SMs", winners);
  options.require_tuned = true;
  EXPECT_THROW(build_for(kKind, blueprint, options), UntunedError);

  gather("sm_90a Knows some with 100 SMs", {*winners.begin()});
  gather("sm_90a Knows the rest with 114 SMs", {std::next(winners.begin()), winners.end()});
  EXPECT_THAT(build_for(kKind, blueprint, options).report.layers, Contains(Field(&LayerInfo::tactic, "conv")));
  EXPECT_EQ(count_guesses(blueprint.targets[0].tactics), 0);
  EXPECT_EQ(blueprint.targets[0].name, "Knows the rest");

  options.timing_caches.clear();  // The engine itself now knows.
  EXPECT_NO_THROW(build_for(kKind, blueprint, options));
}

// On one pixel a convolution writes the output itself. On more, it is joined with the copy that makes planes.
TEST_F(Fleet, AShapeThatJoinsStepsOtherwiseCompilesNothing) {
  onnx::Model model = *blueprint.model;
  model.graph.inputs = {{"x", DType::kFloat32, std::vector<onnx::Dimension>{{1}, {64}, {1}, {}}}};
  model.graph.nodes = {{"conv", "Conv", "", {"x", "w"}, {"y"}}};
  const BuildOptions tuned_at_five = {Precision::kFp16, {{.opt = {{"x", {1, 64, 1, 5}}}}}};
  blueprint = {std::make_shared<const onnx::Model>(std::move(model)), tuned_at_five};
  EXPECT_EQ(build_for(kKind, blueprint, options).report.layers.size(), 2);
  const Engine engine = open();
  Context context(engine);
  for (const int64_t width : {1, 2, 8})
    context.run({{testing::random_tensor({DType::kFloat32, {1, 64, 1, width}}, 1)}});
  EXPECT_EQ(engine.target().compilations(), 0);
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Fleet, KernelsTooNewForTheDriverAreCompiledAgain) {
  build_for(kKind, blueprint, options);
  const int real = std::exchange(blueprint.targets[0].cuda_major, 100);
  const Engine engine = open();
  EXPECT_THAT(notices, ElementsAre(HasSubstr("need a driver for CUDA 100")));
  EXPECT_EQ(engine.target().compilations(), blueprint.targets[0].binaries.size());
  EXPECT_EQ(engine.blueprint().targets[0].cuda_major, real);
}

}  // namespace
}  // namespace planish
