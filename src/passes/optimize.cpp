#include "passes/optimize.h"

#include <algorithm>

#include "ir/ops/quantize.h"
#include "passes/rules.h"

namespace planish {
namespace {

#define PLANISH_RULE(function) \
  Rule { #function, function }

// Scales and shifts go into weights while they are still apart from the activation that follows them.
constexpr Rule kFolding[] = {PLANISH_RULE(merge_views), PLANISH_RULE(tidy_concat), PLANISH_RULE(tidy_pointwise),
                             PLANISH_RULE(fold_affine), PLANISH_RULE(fold_padding)};
// Layers are recognised while each of their tensors is still there to be read.
constexpr Rule kLayers[] = {PLANISH_RULE(fuse_norm), PLANISH_RULE(fuse_attention)};
constexpr Rule kChains[] = {PLANISH_RULE(tidy_pointwise), PLANISH_RULE(merge_pointwise)};
// Expressions move towards matrix ops, which take them in. A chain must be whole by now: its parts share operands.
constexpr Rule kEpilogues[] = {PLANISH_RULE(lift_pointwise_above_concat), PLANISH_RULE(lift_pointwise_above_view),
                               PLANISH_RULE(lift_residual_above_view), PLANISH_RULE(fuse_epilogue)};
// Those that are left move the other way, towards their readers.
constexpr Rule kTails[] = {PLANISH_RULE(matmul_as_conv),    PLANISH_RULE(merge_views),
                           PLANISH_RULE(share_views),       PLANISH_RULE(lift_view_above_pointwise),
                           PLANISH_RULE(tidy_pointwise),    PLANISH_RULE(merge_pointwise),
                           PLANISH_RULE(fuse_norm_residual)};
// A model's own pairs are centred while they are still pairs.
constexpr Rule kPairs[] = {PLANISH_RULE(share_quantizers), PLANISH_RULE(centre_quantizer)};
constexpr Rule kIntegers[] = {PLANISH_RULE(share_quantizers), PLANISH_RULE(lift_quantize),
                              PLANISH_RULE(sink_dequantize), PLANISH_RULE(merge_views), PLANISH_RULE(share_views)};
constexpr Rule kLeftovers[] = {PLANISH_RULE(quantizer_as_pointwise), PLANISH_RULE(tidy_concat)};

#undef PLANISH_RULE

bool has_quantizers(const Graph& graph) {
  return std::ranges::any_of(graph.sorted_nodes(),
                             [](const Node* node) { return node->op.as<Quantize>() || node->op.as<Dequantize>(); });
}

void use_integers(Graph& graph, const Quantization& quantization, Rewrites& rewrites) {
  apply_rules(graph, kPairs, rewrites);
  if (quantization.may_round) insert_calibrated_quantizers(graph, quantization, rewrites);
  apply_rules(graph, kIntegers, rewrites);
  fuse_quantizers(graph, quantization, rewrites);
  if (!quantization.support.ends_float_convs) round_in_epilogues(graph, rewrites);
  apply_rules(graph, kLeftovers, rewrites);
  apply_rules(graph, kTails, rewrites);
}

}  // namespace

void optimize(Graph& graph, Rewrites& rewrites, const Quantization& quantization) {
  graph.erase_unused();
  const bool quantized = has_quantizers(graph);
  if (quantized && !quantization.support.convs) apply_rules(graph, kLeftovers, rewrites);
  batch_twin_branches(graph, rewrites);
  apply_rules(graph, kFolding, rewrites);
  apply_rules(graph, kLayers, rewrites);
  apply_rules(graph, kChains, rewrites);
  apply_rules(graph, kEpilogues, rewrites);
  apply_rules(graph, kTails, rewrites);
  tidy_masks(graph, rewrites);
  if (quantization.support.convs && (quantized || quantization.may_round)) use_integers(graph, quantization, rewrites);
  merge_sibling_convs(graph, rewrites);
}

void optimize(Graph& graph, const Quantization& quantization) {
  Rewrites unlimited;
  optimize(graph, unlimited, quantization);
}

}  // namespace planish
