// Results as people read them.
#pragma once

#include "engine/engine.h"

namespace planish::cli {

std::string duration_text(double seconds);                     // "412 us", "3.25 ms", "14.2 s"
std::string size_text(int64_t bytes);                          // "7.13 MiB"
std::string count_text(int64_t count, std::string_view noun);  // "1 layer", "2 layers"
std::string device_text(const BuildReport& report);            // "cuda:0 (NVIDIA H100 80GB HBM3), fp16"
std::string memory_text(const BuildReport& report);
std::string nodes_text(const LayerInfo& layer);   // The first few, and how many more there are.
std::string dimensions_text(const Shape& shape);  // "1x3x640x640", "scalar"
// "images 1x3x640x640, sizes 1x2"
std::string shapes_text(std::span<const TensorInfo> inputs, std::span<const Shape> shapes);

// Lines of aligned columns, indented. `alignments` has '<' or '>' for each column.
std::string table_text(std::string_view alignments, const std::vector<std::vector<std::string>>& rows);

}  // namespace planish::cli
