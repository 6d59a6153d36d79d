#include "flags/calibration_flags.h"

#include <algorithm>
#include <filesystem>

#include "base/text_file.h"
#include "engine/calibration_cache.h"

namespace planish::cli {
namespace {

const std::vector<std::string> kMethods = {"minmax", "percentile", "entropy", "mse"};  // As accuracy::Method has them.
constexpr const char* kUsualMethod = "mse";

// Before the long work, and lest a slip of the hand replace a model.
void require_replaceable(const std::string& cache) {
  if (std::error_code error; std::filesystem::file_size(cache, error) > 0 && !error) {
    const std::optional<std::string> text = decode_text(Bytes::map_file(cache).text());
    if (!text || !trimmed(*text).starts_with("TRT-"))
      fail("{} is not a calibration cache, so --calib-cache will not replace it", cache);
  }
  const AtomicFile trial(cache);
}

}  // namespace

void CalibrationFlags::add_to(Grammar& grammar) {
  grammar.repeated("--calib", "SOURCE",
                   "Pictures, or .npy and .npz files, to calibrate int8 or to keep fp16 from overflowing", sources_);
  grammar.choice("--calib-method", kMethods, fmt::format("Where int8 saturates (default: {})", kUsualMethod), method_);
  grammar.path("--calib-cache", "FILE", "A calibration cache as TensorRT has them: written with --calib, else read",
               cache_);
  grammar.number("--max-images", "Take no more pictures than this", most_images_, 1, 100'000);
}

bool CalibrationFlags::has_pictures() const { return !std::ranges::all_of(sources_, names_tensors); }

Calibration CalibrationFlags::apply(OpenModel& model, const vision::DetectOptions& detector) const {
  Blueprint& blueprint = model.blueprint;
  const bool integers = blueprint.options.precision == Precision::kInt8;
  if (!integers && !(cache_.empty() && method_.empty()))
    throw UsageError("--calib-cache and --calib-method need --precision int8");
  if (integers && !(sources_.empty() && cache_.empty()))
    blueprint.options.lifted.clear();  // Those suited other ranges.
  if (sources_.empty()) {
    if (!method_.empty()) throw UsageError("--calib-method needs data: give --calib");
    if (!cache_.empty()) blueprint.options.ranges = read_calibration_cache(cache_, *blueprint.model);
    return {};
  }
  if (!integers && blueprint.options.precision != Precision::kFp16)
    throw UsageError("--calib needs --precision int8 or fp16");
  if (has_pictures() && std::ranges::any_of(sources_, names_tensors))
    throw UsageError("--calib takes either pictures or tensors, not both");
  if (!cache_.empty()) require_replaceable(cache_);
  Calibration found = {has_pictures() ? picture_samples(blueprint, sources_, detector, most_images_)
                                      : stored_samples(blueprint, sources_)};
  if (!integers) {
    found.overflows = accuracy::find_overflows(*blueprint.model, found.samples.sets, model.runtime.threads);
    blueprint.options.overflows = accuracy::nodes_of(*found.overflows);
    return found;
  }
  const auto method = static_cast<accuracy::Method>(
      std::ranges::find(kMethods, method_.empty() ? kUsualMethod : method_) - kMethods.begin());
  blueprint.options.ranges = accuracy::calibrate(*blueprint.model, found.samples.sets, method, model.runtime.threads);
  if (blueprint.options.ranges.empty())
    fail(
        "there is nothing to calibrate: the samples give only zeros, or the model has no convolution or product with "
        "constant weights. Use --precision fp16");
  if (!cache_.empty())
    write_file(cache_, calibration_cache_text(blueprint.options.ranges, method == accuracy::Method::kMinMax));
  return found;
}

}  // namespace planish::cli
