#include "planish/text.h"

#include <algorithm>

namespace planish::cli {
namespace {

// To three figures, and never with an exponent.
std::string quantity_text(double value, std::string_view unit) {
  const int decimals = (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

}  // namespace

std::string duration_text(double seconds) {
  if (seconds < 1e-3) return quantity_text(seconds * 1e6, "us");
  return seconds < 1 ? quantity_text(seconds * 1e3, "ms") : quantity_text(seconds, "s");
}

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return count_text(bytes, "byte");
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? quantity_text(kibibytes, "KiB") : quantity_text(kibibytes / 1024, "MiB");
}

std::string count_text(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string device_text(const BuildReport& report) {
  return fmt::format("{} ({}), {}", report.device, report.device_name, name_of(report.precision));
}

std::string memory_text(const BuildReport& report) {
  return fmt::format("{} of weights, {} of activation arena", size_text(report.weight_bytes),
                     size_text(report.arena_bytes));
}

std::string nodes_text(const LayerInfo& layer) {
  const size_t shown = std::min<size_t>(layer.nodes.size(), 3);
  std::string text;
  for (size_t i = 0; i < shown; ++i) text += (i == 0 ? "" : ", ") + layer.nodes[i];
  return shown == layer.nodes.size() ? text : fmt::format("{} and {} more", text, layer.nodes.size() - shown);
}

std::string dimensions_text(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) text += fmt::format("{}{}", text.empty() ? "" : "x", extent);
  return text.empty() ? "scalar" : text;
}

std::string shapes_text(std::span<const TensorInfo> inputs, std::span<const Shape> shapes) {
  std::string text = inputs.empty() ? "no inputs" : "";
  for (size_t i = 0; i < inputs.size(); ++i)
    text += fmt::format("{}{} {}", i == 0 ? "" : ", ", inputs[i].name, dimensions_text(shapes[i]));
  return text;
}

std::string table_text(std::string_view alignments, const std::vector<std::vector<std::string>>& rows) {
  const auto characters = [](const std::string& cell) {
    return std::ranges::count_if(cell, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  std::vector<ptrdiff_t> widths(alignments.size());
  for (const auto& row : rows)
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), characters(row[i]));
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters(row[i]), ' ');
      line += "  " + (alignments[i] == '<' ? row[i] + padding : padding + row[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace planish::cli
