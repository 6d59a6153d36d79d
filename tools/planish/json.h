// Results as programs read them. A field's name and meaning never change; more may come.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/engine.h"

namespace planish::cli {

using Json = nlohmann::ordered_json;

// On one line. Bytes that are not UTF-8, as a path may hold, become U+FFFD.
void print_json(const Json& value);

// So that 0.8231F is not written as 0.8230999708175659.
double rounded(double value, int decimals);
inline double milliseconds(double seconds) { return rounded(seconds * 1e3, 6); }

Json tensors_json(std::span<const TensorInfo> tensors);
// The fields that `build` and `bench` share.
Json report_json(const BuildReport& report, std::vector<TensorInfo> inputs);
Json layer_json(const LayerInfo& layer, double seconds);

}  // namespace planish::cli
