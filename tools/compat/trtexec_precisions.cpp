#include "compat/trtexec_precisions.h"

#include "compat/log.h"
#include "engine/calibration_cache.h"
#include "engine/precisions.h"

namespace planish::cli {
namespace {

std::optional<Precision> narrowest_permitted(const TrtexecFlags& flags, Blueprint& blueprint) {
  const std::set<std::string>& permitted = flags.precisions;
  for (const char* name : {"fp8", "int4"})
    if (permitted.contains(name))
      log_warning(fmt::format("--{} is taken as --fp16: Planish has no such kernels", name));
  if (permitted.contains("int8") || permitted.contains("best")) {
    if (!flags.calibration_cache.empty())
      blueprint.options.ranges = read_calibration_cache(flags.calibration_cache, *blueprint.model);
    if (!blueprint.options.ranges.empty() || onnx::is_quantized(blueprint.model->graph)) return Precision::kInt8;
    log_warning(fmt::format(
        "--{} is taken as --fp16: with no --calib cache and no QuantizeLinear nodes, INT8 would give wrong results. "
        "`planish build --precision int8 --calib DIR` calibrates",
        permitted.contains("int8") ? "int8" : "best"));
  } else if (!flags.calibration_cache.empty()) {
    log_warning("--calib has no effect without --int8");
  }
  if (permitted.empty()) return std::nullopt;
  return permitted == std::set<std::string>{"bf16"} ? Precision::kBf16 : Precision::kFp16;
}

// Only "*" is special to trtexec.
std::string pattern_of(const std::string& name) {
  std::string pattern;
  for (const char c : name) pattern += c == '[' || c == '?' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return pattern;
}

void constrain_layers(const TrtexecFlags& flags, Blueprint& blueprint) {
  TrtexecFlags::LayerTypes layers = flags.layer_precisions;
  for (const auto& layer : flags.layer_outputs)
    if (layer.second == DType::kFloat32) layers.push_back(layer);
  for (const auto& [name, dtype] : layers) {
    const std::optional<Precision> precision = precision_named(trtexec_name_of(dtype));
    const LayerPrecision rule = {pattern_of(name), precision.value_or(Precision::kFp32)};
    if (!precision || !suits(*precision, blueprint.options.precision.value_or(Precision::kFp32))) {
      log_warning(fmt::format("{}:{} has no effect: a layer is in FP32, or in the engine's precision", name,
                              trtexec_name_of(dtype)));
    } else if (!names_a_node(rule, blueprint.model->graph)) {
      log_warning(fmt::format("{}:{} has no effect: no ONNX node has such a name", name, trtexec_name_of(dtype)));
    } else {
      blueprint.options.layer_precisions.push_back(rule);
    }
  }
}

}  // namespace

void choose_precisions(const TrtexecFlags& flags, bool on_gpu, Blueprint& blueprint) {
  const bool is_wide = flags.precisions.empty() && is_built_with(blueprint, Precision::kFp32);
  blueprint.options.precision = narrowest_permitted(flags, blueprint);
  if (is_wide && flags.tf32 && on_gpu) blueprint.options.precision = Precision::kTf32;
  if (flags.constraints != "none") return constrain_layers(flags, blueprint);
  if (!flags.layer_precisions.empty() || !flags.layer_outputs.empty())
    log_warning("--layerPrecisions and --layerOutputTypes have no effect without --precisionConstraints");
}

}  // namespace planish::cli
