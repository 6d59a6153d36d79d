// Short ways to add common ops to a graph. Axes are never negative, and arguments are valid: import checks the user's.
#pragma once

#include <functional>

#include "ir/expr.h"
#include "ir/graph.h"
#include "ir/layout.h"

namespace planish {

// Each of these returns x itself where it would change nothing.
Value* view(Graph& graph, Value* x, const Layout& layout);
Value* reshape(Graph& graph, Value* x, const Shape& shape);
Value* transpose(Graph& graph, Value* x, std::span<const int> order);
Value* slice(Graph& graph, Value* x, int axis, int64_t start, int64_t count, int64_t step = 1);
Value* broadcast(Graph& graph, Value* x, const Shape& shape);
Value* cast(Graph& graph, Value* x, DType dtype);

// A constant with every element the same.
Value* filled(Graph& graph, const TensorType& type, double value);

// The Pointwise op that `body` describes, given a term for each input.
Value* pointwise(Graph& graph, std::vector<Value*> inputs, const std::function<Term(std::span<const Term>)>& body);

}  // namespace planish
