// Which floating-point type each tensor is kept in.
#pragma once

#include "backend/precision.h"
#include "ir/graph.h"

namespace planish {

// By Value::id. Tensors between matrix ops take the precision's type, and other float32, float16 and bfloat16 tensors
// float32. The graph's inputs keep their own.
std::vector<DType> storage_types(const Graph& graph, std::span<Node* const> nodes, Precision precision);

bool is_mask(const Node& node, size_t input);  // Of an Attention. It stays float32, to hold the lowest float.
bool is_stem(const Node& node);                // See Step.

}  // namespace planish
