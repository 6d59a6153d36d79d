#include "passes/optimize.h"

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

#undef PLANISH_RULE

}  // namespace

void optimize(Graph& graph, Rewrites& rewrites) {
  graph.erase_unused();
  batch_twin_branches(graph, rewrites);
  apply_rules(graph, kFolding, rewrites);
  apply_rules(graph, kLayers, rewrites);
  apply_rules(graph, kChains, rewrites);
  apply_rules(graph, kEpilogues, rewrites);
  apply_rules(graph, kTails, rewrites);
  tidy_masks(graph, rewrites);
  merge_sibling_convs(graph, rewrites);
}

void optimize(Graph& graph) {
  Rewrites unlimited;
  optimize(graph, unlimited);
}

}  // namespace planish
