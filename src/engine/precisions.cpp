#include "engine/precisions.h"

#include <fnmatch.h>

#include <algorithm>

#include "import/onnx/edit.h"

namespace planish {
namespace {

bool matches(const LayerPrecision& rule, const std::string& node) {
  return rule.pattern == node || fnmatch(rule.pattern.c_str(), node.c_str(), 0) == 0;
}

std::optional<Precision> named_precision(std::span<const LayerPrecision> rules, const std::string& node) {
  const auto last =
      std::find_if(rules.rbegin(), rules.rend(), [&](const LayerPrecision& rule) { return matches(rule, node); });
  return last == rules.rend() ? std::nullopt : std::optional(last->precision);
}

}  // namespace

bool names_a_node(const LayerPrecision& rule, const onnx::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const onnx::Node& node) {
    const auto inside = [&](const onnx::Graph* body) { return names_a_node(rule, *body); };
    return matches(rule, node.name) || std::ranges::any_of(onnx::subgraphs_of(node), inside);
  });
}

bool suits(Precision layer, Precision engine) {
  return layer == engine || layer <= (engine == Precision::kInt8 ? Precision::kFp16 : Precision::kTf32);
}

Precisions::Precisions(const Target& target, Precision wanted, const BuildOptions& options)
    : usual_(target.precision_for(wanted)),
      wide_(target.precision_for(Precision::kTf32)),
      stores_narrow_(target.traits().stores_narrow),
      rules_(options.layer_precisions),
      overflows_(usual_ == Precision::kFp16 ? options.overflows : Overflows()) {
  const bool integers = wanted == Precision::kInt8;
  quantization_ = {target.traits().integers, integers, integers ? options.ranges : TensorRanges()};
  quantization_.is_excepted = [rules = rules_, wanted,
                               lifted = integers ? options.lifted : std::set<std::string>()](const Node& node) {
    return std::ranges::any_of(node.origins, [&](const std::string& name) {
      return lifted.contains(name) || named_precision(rules, name).value_or(wanted) != wanted;
    });
  };
  for (LayerPrecision& rule : rules_) {
    if (!suits(rule.precision, wanted))
      fail(
          "--layer-precision {0}:{1} does not suit an engine in {2}: a layer is in fp32, in tf32 or in the engine's "
          "precision, or in fp16 beside int8. Build with --precision {1}, and name the other layers",
          rule.pattern, name_of(rule.precision), name_of(wanted));
    rule.precision = target.precision_for(rule.precision);
  }
}

Precision Precisions::of(const Node& node) const {
  static_assert(Precision::kFp32 < Precision::kTf32 && Precision::kTf32 < Precision::kFp16);
  std::optional<Precision> widest;
  for (const std::string& name : node.origins) {
    const Precision own = named_precision(rules_, name).value_or(overflows_.factors.contains(name) ? wide_ : usual_);
    widest = std::min(widest.value_or(own), own);
  }
  return widest.value_or(usual_);
}

bool Precisions::keeps_wide_results(const Node& node) const {
  return is_wide(node) ||
         std::ranges::any_of(node.origins, [&](const std::string& name) { return overflows_.results.contains(name); });
}

}  // namespace planish
