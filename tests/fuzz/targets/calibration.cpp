// A calibration cache, and the int8 graph that its ranges give for two convolutions: x -> y -> z.
#include <cmath>

#include "base/generate.h"
#include "engine/calibration_cache.h"
#include "fuzz/target.h"

namespace planish::fuzz {
namespace {

onnx::Model two_convolutions() {
  constexpr int64_t kChannels = 16;
  const std::vector<onnx::Dimension> shape = {{1}, {kChannels}, {2}, {2}};
  const Constant weights(generate_input({DType::kFloat32, {kChannels, kChannels, 1, 1}}));
  return {.graph = {.inputs = {{"x", DType::kFloat32, shape}},
                    .outputs = {{"z"}},
                    .initializers = {{"w", weights}},
                    .nodes = {{"first", "Conv", "", {"x", "w"}, {"y"}}, {"second", "Conv", "", {"y", "w"}, {"z"}}}},
          .opsets = {{"", 17}}};
}

}  // namespace

void read_calibration(std::string_view input) {
  static const onnx::Model model = two_convolutions();
  const TensorRanges ranges = read_calibration_cache(scratch_file("input.cache", input), model);
  for (const auto& [name, range] : ranges) PLANISH_ASSERT(std::isnormal(range.largest) && range.largest > 0);
  calibration_cache_text(ranges, false);
  compile(model, ranges);
}

}  // namespace planish::fuzz
