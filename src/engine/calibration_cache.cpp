#include "engine/calibration_cache.h"

#include <bit>
#include <charconv>
#include <cmath>

#include "base/log.h"
#include "base/text_file.h"
#include "engine/input_shapes.h"
#include "import/onnx/edit.h"
#include "passes/optimize.h"

namespace planish {
namespace {

constexpr float kCacheLevels = 127;

// None if the model needs shapes from the user, or has a fault that the build will report.
std::optional<onnx::Stage> usual_stage(const onnx::Model& model) {
  try {
    const InputShapes shapes(model, {});
    return shapes.first_stage(shapes.likeliest());
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Exports of different models share a few names, such as "images" and "output".
void check_coverage(const std::string& path, const onnx::Model& model, const TensorRanges& ranges) {
  std::optional<onnx::Stage> stage = usual_stage(model);
  if (!stage) return;
  optimize(stage->graph);
  const auto [layers, lacking] = coverage_of(stage->graph, ranges);
  if (lacking.empty()) return;
  if (stage->last() && std::ssize(lacking) == layers && layers > 1)
    fail("{} has a scale for none of this model's {} layers: it was made for another, or for another export", path,
         layers);
  notice(fmt::format("{} has no scale for {} of {} layers, which stay in floating point; the first is \"{}\"", path,
                     lacking.size(), layers, lacking[0]->origins.empty() ? "" : lacking[0]->origins[0]));
}

}  // namespace

TensorRanges read_calibration_cache(const std::string& path, const onnx::Model& model) {
  const std::string text = read_text_file(path);
  const std::vector<std::string_view> lines = split(text, "\n");
  if (lines.empty() || !lines[0].starts_with("TRT-"))
    fail("{} is not a calibration cache, whose first line is like TRT-8601-EntropyCalibration2", path);
  const onnx::FreshNames names(model.graph);
  TensorRanges ranges;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const size_t colon = line.rfind(':');
    const std::string_view digits = trimmed(line.substr(colon + 1));
    uint32_t bits = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    if (colon == std::string_view::npos || error != std::errc() || end != digits.data() + digits.size())
      fail("{}: the line \"{}\" is not a tensor's name, a colon and a scale in hex, as in \"images: 3c010204\"", path,
           line);
    const std::string name(line.substr(0, colon));
    // TensorRT gives a tensor that it saw no finite value of a scale like these.
    if (const float largest = std::bit_cast<float>(bits) * kCacheLevels;
        names.has(name) && std::isnormal(largest) && largest > 0)
      ranges[name] = {largest};
  }
  if (ranges.empty())
    fail("{} has no scale for any tensor of this model: it was made for another, or for another export", path);
  check_coverage(path, model, ranges);
  return ranges;
}

std::string calibration_cache_text(const TensorRanges& ranges, bool from_extremes) {
  std::string text = from_extremes ? "TRT-100900-MinMaxCalibration\n" : "TRT-100900-EntropyCalibration2\n";
  for (const auto& [name, range] : ranges)
    if (decode_text(name) == name && name.find('\n') == std::string::npos)
      text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(range.largest / kCacheLevels));
  return text;
}

}  // namespace planish
