// Runs folders laid out as ONNX's own test data (model.onnx, and test_data_set_N with input_I.pb and output_I.pb) in
// one process, so that a GPU starts once. Prints a line a folder: its name, a tab, and "ok" or what went wrong.
//
//   onnx_conformance reference|cpu|cuda FOLDER...
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "engine/context.h"
#include "import/onnx/lower.h"
#include "import/onnx/reader.h"

namespace planish {
namespace {

namespace fs = std::filesystem;

std::vector<Tensor> read_tensors(const fs::path& folder, std::string_view kind) {
  std::vector<Tensor> tensors;
  for (fs::path file; fs::exists(file = folder / fmt::format("{}_{}.pb", kind, tensors.size()));)
    tensors.push_back(onnx::read_tensor(Bytes::map_file(file)).tensor());
  return tensors;
}

// ONNX's own relative bound, and one step of a 16-bit float. The absolute bound allows for float32 sums that cancel.
void compare(const Tensor& found, const Tensor& expected, size_t index) {
  if (found.type() != expected.type())
    fail("output {} is {}, not {}", index, to_string(found.type()), to_string(expected.type()));
  if (!is_float(found.dtype())) {
    if (found.integers() != expected.integers()) fail("output {} differs", index);
    return;
  }
  const std::vector<double> a = found.doubles();
  const std::vector<double> b = expected.doubles();
  double largest = 0;
  for (const double value : b)
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  const double step = found.dtype() == DType::kFloat16 ? 0x1p-10 : found.dtype() == DType::kBFloat16 ? 0x1p-7 : 1e-6;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!std::isfinite(b[i]) || !(std::abs(a[i] - b[i]) <= 1e-3 * std::abs(b[i]) + 1e-7 + step * largest))
      fail("element {} of output {} is {}, not {}", i, index, a[i], b[i]);
  }
}

Blueprint with_shapes(Blueprint blueprint, Tensors inputs) {
  const std::vector<onnx::ValueInfo>& declared = blueprint.model->graph.inputs;
  if (declared.size() != inputs.size()) fail("there are {} inputs, not {}", inputs.size(), declared.size());
  Profile& profile = blueprint.options.profiles.emplace_back();
  for (size_t i = 0; i < inputs.size(); ++i) profile.opt[declared[i].name] = inputs[i].shape();
  return blueprint;
}

void check(const fs::path& folder, std::string_view device) {
  std::vector<std::vector<Tensor>> inputs;
  const auto data_set = [&](size_t index) { return folder / fmt::format("test_data_set_{}", index); };
  while (fs::exists(data_set(inputs.size()))) inputs.push_back(read_tensors(data_set(inputs.size()), "input"));
  if (inputs.empty()) fail("it has no test data");

  const Blueprint blueprint = load_blueprint(folder / "model.onnx");
  onnx::require_supported(*blueprint.model);
  std::optional<Engine> engine;
  std::optional<Context> context;
  if (device != "reference") {
    const Device::Kind kind = device == "cuda" ? Device::Kind::kCuda : Device::Kind::kCpu;
    context.emplace(engine.emplace(with_shapes(blueprint, inputs[0]), RuntimeOptions{.device = {kind}, .tune = false}));
  }
  for (size_t set = 0; set < inputs.size(); ++set) {
    const std::vector<Tensor> found =
        context ? context->run(inputs[set]) : onnx::interpret(*blueprint.model, inputs[set]);
    const std::vector<Tensor> expected = read_tensors(data_set(set), "output");
    if (found.size() != expected.size()) fail("there are {} outputs, not {}", found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) compare(found[i], expected[i], i);
  }
}

}  // namespace
}  // namespace planish

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    std::string verdict = "ok";
    try {
      planish::check(argv[i], argv[1]);
    } catch (const std::exception& error) {
      verdict = error.what();
      std::replace(verdict.begin(), verdict.end(), '\n', ' ');
    }
    std::printf("%s\t%s\n", std::filesystem::path(argv[i]).filename().c_str(), verdict.c_str());
    std::fflush(stdout);
  }
}
