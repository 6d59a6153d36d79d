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
Operators attention_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators detection_operators();
Operators generator_operators();
Operators index_operators();
Operators layout_operators();
Operators loss_operators();
Operators math_operators();
Operators matrix_operators();
Operators normalization_operators();
Operators pipeline_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators sequence_operators();
Operators signal_operators();
Operators text_operators();
Operators transformer_operators();

bool is_supported(const Node& node);
// Fails if there is none.
Rule rule_for(const Node& node);

// The table of docs/operators.md.
std::string support_table();

}  // namespace planish::onnx
