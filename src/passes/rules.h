// Every rewrite, by the file that holds it. optimize.cpp gives their order.
#pragma once

#include "passes/rewrite.h"

namespace planish {

// views.cpp
Value* merge_views(Patch& patch, Node& node);
Value* share_views(Patch& patch, Node& node);
Value* tidy_concat(Patch& patch, Node& node);

// pointwise.cpp
Value* tidy_pointwise(Patch& patch, Node& node);
Value* merge_pointwise(Patch& patch, Node& node);
Value* lift_pointwise_above_view(Patch& patch, Node& node);
Value* lift_residual_above_view(Patch& patch, Node& node);
Value* lift_pointwise_above_concat(Patch& patch, Node& node);
Value* lift_view_above_pointwise(Patch& patch, Node& node);
Value* fuse_epilogue(Patch& patch, Node& node);

// twins.cpp
void batch_twin_branches(Graph& graph, Rewrites& rewrites);

// affine.cpp
Value* fold_affine(Patch& patch, Node& node);

// norms.cpp
Value* fuse_norm(Patch& patch, Node& node);
Value* fuse_norm_residual(Patch& patch, Node& node);

// attention.cpp
Value* fuse_attention(Patch& patch, Node& node);
void tidy_masks(Graph& graph, Rewrites& rewrites);

// quantizers.cpp
bool only_picks(const Node& node);  // Whether each element of its result is one of its inputs', chosen by order alone.
Value* share_quantizers(Patch& patch, Node& node);
Value* centre_quantizer(Patch& patch, Node& node);
Value* lift_quantize(Patch& patch, Node& node);
Value* sink_dequantize(Patch& patch, Node& node);
Value* quantizer_as_pointwise(Patch& patch, Node& node);

// quantization.cpp
void insert_calibrated_quantizers(Graph& graph, const Quantization& quantization, Rewrites& rewrites);
void fuse_quantizers(Graph& graph, const Quantization& quantization, Rewrites& rewrites);

// rounding.cpp
void round_in_epilogues(Graph& graph, Rewrites& rewrites);

// convolutions.cpp
Value* fold_padding(Patch& patch, Node& node);
Value* matmul_as_conv(Patch& patch, Node& node);
void merge_sibling_convs(Graph& graph, Rewrites& rewrites);

}  // namespace planish
