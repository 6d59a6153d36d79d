#include "planish/json.h"

#include "planish/console.h"

namespace planish::cli {

void print_json(const Json& value) { print(value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"); }

double rounded(double value, int decimals) {
  const double scale = std::pow(10, decimals);
  return std::round(value * scale) / scale;
}

Json tensors_json(std::span<const TensorInfo> tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors)
    list.push_back({{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}});
  return list;
}

Json report_json(const BuildReport& report, std::vector<TensorInfo> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].shape = report.input_shapes[i];
  return {{"build_s", rounded(report.seconds, 6)},
          {"device", report.device},
          {"device_name", report.device_name},
          {"precision", name_of(report.precision)},
          {"inputs", tensors_json(inputs)},
          {"node_count", report.model_nodes},
          {"layer_count", report.layers.size()},
          {"fallback_count", std::ranges::count(report.layers, true, &LayerInfo::fallback)},
          {"int8_count", std::ranges::count(report.layers, true, &LayerInfo::integers)},
          {"tactics_timed", report.tactics_timed},
          {"weight_bytes", report.weight_bytes},
          {"arena_bytes", report.arena_bytes}};
}

Json layer_json(const LayerInfo& layer, double seconds) {
  // Where there is no time, these are not finite, which is written as null.
  const auto billions_a_second = [seconds](int64_t count) {
    return rounded(static_cast<double>(count) / seconds / 1e9, 2);
  };
  return {{"op", layer.op},
          {"output", layer.shape},
          {"tactic", layer.tactic},
          {"fallback", layer.fallback},
          {"int8", layer.integers},
          {"nodes", layer.nodes},
          {"ms", milliseconds(seconds)},
          {"flops", layer.flops},
          {"bytes", layer.bytes},
          {"gflop_per_s", billions_a_second(layer.flops)},
          {"gb_per_s", billions_a_second(layer.bytes)}};
}

}  // namespace planish::cli
