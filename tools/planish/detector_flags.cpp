#include "planish/detector_flags.h"

namespace planish::cli {
namespace {

template <class T>
void add_optional(Grammar& grammar, const std::string& flag, const std::string& help, std::optional<T>& target, T usual,
                  T low, T high) {
  constexpr bool kWhole = std::is_integral_v<T>;
  grammar.value(flag, kWhole ? "N" : "X", fmt::format("{} (default: {})", help, target.value_or(usual)),
                [=, &target](const std::string& text) {
                  target = number_within(text, low, high);
                  if (!target)
                    refuse(flag, text, fmt::format("a {}number from {} to {}", kWhole ? "whole " : "", low, high));
                });
}

}  // namespace

void add_detector_flags(Grammar& grammar, vision::DetectOptions& options) {
  add_optional(grammar, "--conf", "Keep boxes that score more", options.confidence, 0.25F, 0.0F, 1.0F);
  add_optional(grammar, "--iou", "Drop the worse of two boxes of a class that overlap more", options.iou, 0.45F, 0.0F,
               1.0F);
  add_optional(grammar, "--max-detections", "The most boxes in one picture", options.max_detections, 300, 1, 30000);
  grammar.number("--size", "The longer side that a dynamic model sees (default: its own, or 640)", options.size, 1,
                 16384);
  grammar.number("--batch", "The most pictures in a run, where the model lets that vary", options.batch, 1, 1024);
  grammar.path("--names", "FILE", "Class names, one a line (default: the model's own)", options.names_file);
  std::vector<std::string> heads;
  for (const vision::Head& head : vision::all_heads()) heads.emplace_back(head.name);
  grammar.choice("--head", heads, "How to read the outputs (default: recognised)", options.head);
}

}  // namespace planish::cli
