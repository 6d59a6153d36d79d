// Nodes and types as people write them, after ONNX's own textual syntax. docs/editing.md has the grammar.
#pragma once

#include "edit/graphs.h"

namespace planish::edit {

struct NodeText {
  Node node;                             // It has no name.
  std::map<size_t, Constant> constants;  // The inputs that were written out, by position.
};

// `y, z = domain.Op<a=1, b=[0.5, 2]>(x, float32{1})`
NodeText parse_node(std::string_view text);
// `domain.Op<a=1>`
Node parse_op(std::string_view text);
// `"old"="new"`
std::pair<std::string, std::string> parse_renaming(std::string_view text);
// `float32[batch,3,?,?]`, or either half of that.
ValueInfo parse_type(std::string_view text);

}  // namespace planish::edit
