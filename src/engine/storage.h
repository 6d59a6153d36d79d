// Which floating-point type each tensor is kept in.
#pragma once

#include "engine/precisions.h"

namespace planish {

// By Value::id. Tensors between matrix ops take the precision's type, and other float32, float16 and bfloat16 tensors
// float32. The graph's inputs keep their own, and those of a wide node are float32.
std::vector<DType> storage_types(const Graph& graph, std::span<Node* const> nodes, const Precisions& precisions);

bool is_multiplied_by(const Value* value, const Node* user);  // As a factor of a matrix op.
bool is_mask(const Node& node, size_t input);  // Of an Attention. It stays float32, to hold the lowest float.
bool is_stem(const Node& node);                // See Step.

}  // namespace planish
