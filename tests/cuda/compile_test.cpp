// What can be checked without a GPU: the lists of tactics, and that their sources compile.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/thread_pool.h"
#include "cuda/compiler.h"
#include "cuda/queue.h"
#include "cuda/stand_in.h"
#include "cuda/tactics.h"
#include "problems.h"
#include "support/steps.h"

namespace planish::testing {
namespace {

using cuda::Candidate;

constexpr cuda::Gpu kH100 = {.capability = 90, .driver_version = 13000, .sms = 132, .shared_bytes = 227 * 1024};
constexpr cuda::Gpu kT4 = {.capability = 75, .driver_version = 13000, .sms = 40, .shared_bytes = 64 * 1024};

void expect_clean_compilation(const cuda::Gpu& gpu, const std::vector<std::string>& sources) {
  std::optional<cuda::Nvrtc> compiler;
  try {
    compiler.emplace(gpu);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  std::vector<std::string> problems(sources.size());
  ThreadPool(available_cores()).for_each(std::ssize(sources), [&](int64_t i, int) {
    try {
      const cuda::Nvrtc::Output output = compiler->compile(sources[i], compiler_options(gpu));
      problems[i] = output.cubin.empty() ? "no binary" : output.log;
      // All that NVRTC 12.9 says of a good kernel for Volta.
      if (problems[i].starts_with("nvrtc: warning: Architectures prior to"))
        problems[i].erase(0, problems[i].find('\n') + 1);
    } catch (const Error& error) {
      problems[i] = error.what();
    }
  });
  for (size_t i = 0; i < sources.size(); ++i) EXPECT_EQ(problems[i], "") << sources[i];
}

class CudaFamily : public ::testing::TestWithParam<Family> {};

// One tactic of each step, taking each place in the list in turn.
std::vector<std::string> sample(const std::vector<Step>& steps, const cuda::Gpu& gpu, size_t stride, size_t first = 0) {
  std::vector<std::string> sources;
  for (size_t i = first; i < steps.size(); i += stride) {
    const std::vector<Candidate> found = candidates(steps[i], {}, gpu);
    sources.push_back(found.at(i % std::max<size_t>(found.size(), 1)).source);
  }
  return sources;
}

TEST_P(CudaFamily, CompilesForHopper) { expect_clean_compilation(kH100, sample(GetParam().steps(), kH100, 1)); }

TEST_P(CudaFamily, CompilesForTuring) { expect_clean_compilation(kT4, sample(GetParam().steps(), kT4, 4)); }

TEST_P(CudaFamily, OffersEachTacticOnceAndAgainByName) {
  for (const Step& step : GetParam().steps()) {
    std::set<std::string> names;
    for (const Candidate& tactic : candidates(step, {}, kH100)) {
      EXPECT_TRUE(names.insert(tactic.name).second) << tactic.name;
      const auto same = [&](const Candidate& other) {
        return other.name == tactic.name && other.source == tactic.source;
      };
      for (const bool alone : {false, true})
        EXPECT_EQ(std::ranges::count_if(candidates(step, {true, tactic.name, alone}, kH100), same), 1)
            << tactic.name << " on " << signature(step);
    }
    EXPECT_FALSE(names.empty()) << signature(step);
  }
}

TEST_P(CudaFamily, OffersThePlainestAlone) {
  for (const Step& step : GetParam().steps()) {
    const std::vector<Candidate> alone = candidates(step, {.dynamic = true, .only_plainest = true}, kH100);
    ASSERT_EQ(alone.size(), 1) << signature(step);
    EXPECT_EQ(alone[0].source, candidates(step, {.dynamic = true}, kH100).back().source) << signature(step);
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaFamily, ::testing::ValuesIn(kFamilies),
                         [](const auto& info) { return info.param.name; });

// Each with the CUDA version of a driver that people run it on, which decides the NVRTC.
constexpr cuda::Gpu kOtherGpus[] = {
    {37, 11040, 13, 48 << 10},   {70, 12090, 80, 96 << 10},    {72, 11040, 8, 96 << 10},
    {75, 11080, 40, 64 << 10},   {80, 13000, 108, 163 << 10},  {86, 11080, 82, 99 << 10},
    {87, 12060, 16, 163 << 10},  {89, 13000, 58, 99 << 10},    {90, 11080, 132, 227 << 10},
    {90, 12090, 132, 227 << 10}, {100, 13000, 148, 227 << 10}, {120, 13000, 170, 99 << 10}};

class CudaArchitecture : public ::testing::TestWithParam<size_t> {};

// The sample has a kernel of every family for the oldest GPU, and shares the families out among the others.
TEST_P(CudaArchitecture, CompilesForIt) {
  const size_t number = GetParam();
  const bool all = std::getenv("PLANISH_ALL_ARCHITECTURES") != nullptr;
  std::vector<std::string> sources;
  if (all || number == 0) sources = {cuda::fill_random_source(), cuda::compare_source()};
  for (size_t i = 0; i < std::size(kFamilies); ++i) {
    if (!all && number != 0 && number != 1 + i % (std::size(kOtherGpus) - 1)) continue;
    const std::vector<Step> steps = kFamilies[i].steps();
    for (std::string& source :
         sample(steps, kOtherGpus[number], all ? 1 : steps.size(), all ? 0 : number % steps.size()))
      sources.push_back(std::move(source));
  }
  expect_clean_compilation(kOtherGpus[number], sources);
}

INSTANTIATE_TEST_SUITE_P(, CudaArchitecture, ::testing::Range<size_t>(0, std::size(kOtherGpus)), [](const auto& info) {
  return fmt::format("{}_cuda{}", kOtherGpus[info.param].architecture(), kOtherGpus[info.param].driver_version / 1000);
});

TEST(CudaStandIn, TakesTheLimitsOfAKindAndOfADriver) {
  const std::string before = std::getenv("PLANISH_CUDA_AS") ? std::getenv("PLANISH_CUDA_AS") : "";
  const auto as = [](const char* request, cuda::Gpu gpu = kH100) {
    setenv("PLANISH_CUDA_AS", request, 1);
    cuda::apply_stand_in(gpu);
    return gpu;
  };
  EXPECT_EQ(as("sm_75").shared_bytes, kT4.shared_bytes);
  EXPECT_EQ(as("sm_120").kind(), "sm_90-as-sm_120");
  EXPECT_TRUE(as("sm_90,12.0").has_wgmma() && !as("sm_90,12.0").has_dependent_launch());
  EXPECT_EQ(as("sm_37,11.4").kind(), "sm_90-as-sm_37-cuda-11040");
  EXPECT_EQ(cuda::newest_driver_allowed(), 11040);
  for (const char* bad : {"75", "sm_76", "sm_75,", "sm_75,10.2", "sm_80"}) EXPECT_THROW(as(bad, kT4), Error) << bad;
  setenv("PLANISH_CUDA_AS", before.c_str(), 1);
}

TEST(CudaKernels, CheckingKernelsCompile) {
  expect_clean_compilation(kT4, {cuda::fill_random_source(), cuda::compare_source()});
}

TEST(CudaTactics, AConvolutionKeepsItsSourceAtOtherShapes) {
  const auto at = [](const Shape& input) { return conv_step({input, 128, square_window(3, 2, 1)}, Precision::kFp16); };
  const Step tuned = at({1, 64, 80, 80});
  const std::vector<Candidate> chosen = candidates(tuned, {.dynamic = true}, kH100);
  for (const Step& step : {at({1, 64, 2, 3}), at({16, 64, 160, 120})}) {
    for (const Candidate& tactic : chosen) {
      const std::vector<Candidate> found = candidates(step, {.dynamic = true, .wanted = tactic.name}, kH100);
      const auto same = [&](const Candidate& other) {
        return other.name == tactic.name && other.source == tactic.source;
      };
      EXPECT_TRUE(std::any_of(found.begin(), found.end(), same)) << tactic.name << " on " << signature(step);
    }
  }
}

TEST(CudaTactics, EveryOrdinaryConvolutionReachesTheTensorCores) {
  for (const int64_t batch : {1, 7, 64})
    for (const int64_t side : {1, 7, 38, 160})
      for (const int64_t channels : {8, 144, 1280})
        for (const int64_t filters : {1, 24, 80, 546})
          for (const int64_t kernel : {1, 3}) {
            Step step =
                conv_step({{batch, channels, side, side}, 1, square_window(kernel, 1, kernel / 2)}, Precision::kFp16);
            // Listing tactics reads no weights.
            step.inputs[1].layout = Layout::dense({filters, channels, kernel, kernel});
            step.outputs[0] = pixels(DType::kFloat16, {batch, filters, side, side});
            EXPECT_TRUE(candidates(step, {}, kH100).at(0).name.starts_with("sm90")) << signature(step);
          }
}

TEST(Nvrtc, AHangOrARefusalCostsOnlyThatKernel) {
  std::optional<cuda::Nvrtc> nvrtc;
  try {
    nvrtc.emplace(kT4);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const auto outcome = [](cuda::Compiler& compiler, const std::string& source) -> std::string {
    try {
      return compiler.compile(source).substr(1, 3);
    } catch (const Error& error) {
      return error.what();
    }
  };
  cuda::Compiler compiler(*nvrtc, kT4);
  std::string endless = "#define M0\n";  // Expands 2^40 times, to nothing.
  for (int i = 1; i <= 40; ++i) endless += fmt::format("#define M{0} M{1} M{1}\n", i, i - 1);
  setenv("PLANISH_WORKER_TIMEOUT", "1", 1);
  EXPECT_TRUE(outcome(compiler, endless + "M40").starts_with("NVRTC hangs"));
  unsetenv("PLANISH_WORKER_TIMEOUT");
  EXPECT_NE(outcome(compiler, "#error mine").find("mine"), std::string::npos);
  EXPECT_EQ(outcome(compiler, cuda::compare_source()), "ELF");
}

TEST(Nvrtc, NamesThePackageWhenThereIsNone) {
  const char* set = std::getenv("PLANISH_NVRTC");
  const std::string before = set ? set : "";
  for (const char* place : {"none", "/no/such/libnvrtc.so"}) {
    setenv("PLANISH_NVRTC", place, 1);
    try {
      const cuda::Nvrtc compiler({.capability = 86, .driver_version = 12040});
      ADD_FAILURE() << "found version " << compiler.version();
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("pip install nvidia-cuda-nvrtc-cu12"), std::string_view::npos);
      EXPECT_NE(std::string_view(error.what()).find(place), std::string_view::npos);
    }
  }
  setenv("PLANISH_NVRTC", before.c_str(), 1);
}

}  // namespace
}  // namespace planish::testing
