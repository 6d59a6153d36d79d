// The parts of multi-head attention.
#pragma once

#include "import/onnx/onnx_node.h"

namespace planish::onnx {

Wire split_heads(Wire x, int64_t heads);  // [B,S,H*D] to [B,H,S,D]
Wire merge_heads(Wire x);                 // The reverse.

// For q [B,H,S,D] and k [B,G,T,D], where each of G heads serves H/G queries: the scaled products [B,H,S,T].
// The scale is the node's attribute, unless that is absent or 0.
Wire attention_scores(OnnxNode& n, Wire q, Wire k);
// Whether query s may see key t, as [S,T], when the first `past` keys come before all queries.
Wire causal_mask(OnnxNode& n, Wire scores, int64_t past);
Wire weigh_values(Wire weights, Wire v);

}  // namespace planish::onnx
