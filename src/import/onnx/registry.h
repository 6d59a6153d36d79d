// The operators that Planish lowers, by family. Each family is a file in ops/.
#pragma once

#include "import/onnx/task.h"

namespace planish::onnx {

struct Operator {
  std::string_view name;  // Outside ai.onnx, "domain.Op"; "*.Op" matches in any domain.
  Rule rule;
  std::string_view note = {};  // For the support table: what is missing, or may surprise.
};

using Operators = std::vector<Operator>;

Operators activation_operators();
Operators convolution_operators();
Operators generator_operators();
Operators index_operators();
Operators layout_operators();
Operators math_operators();
Operators matrix_operators();
Operators normalization_operators();
Operators reduction_operators();
Operators resize_operators();

// Fails if there is none.
Rule rule_for(const Node& node);

// The table of docs/operators.md.
std::string support_table();

}  // namespace planish::onnx
