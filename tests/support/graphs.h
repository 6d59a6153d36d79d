// Short ways to write core graphs, and seeded random ones.
#pragma once

#include "ir/build.h"

namespace planish::testing {

Value* weights(Graph& graph, const Shape& shape, double scale = 1);
// Square, with "same" padding.
Value* conv(Graph& graph, Value* x, int64_t filters, int64_t kernel = 1, int64_t stride = 1);
Value* linear(Graph& graph, Value* x, int64_t columns);
Value* apply(Graph& graph, Fn fn, const std::vector<Value*>& inputs);
Value* silu(Graph& graph, Value* x);  // As exporters write it, in two nodes.
Value* upsample(Graph& graph, Value* x);

// Convolutions, pools, products, expressions, and above all views and concatenations of each other.
Graph random_graph(uint32_t seed);
std::vector<Tensor> random_inputs(const Graph& graph);

}  // namespace planish::testing
