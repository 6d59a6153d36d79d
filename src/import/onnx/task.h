// The state of a lowering between stages: variables, and the work that waits on them.
#pragma once

#include <climits>

#include "import/onnx/lower.h"

namespace planish::onnx {

class OnnxNode;

// An ONNX value in one instance of its graph: each trip of a loop has variables of its own.
using Var = int;
inline constexpr Var kAbsent = -1;  // An optional input or output left out.

struct Variable {
  enum class Kind : uint8_t { kPending, kTensor, kSequence, kNone };  // kNone: an optional with no value.
  Kind kind = Kind::kPending;
  std::string_view name;
  // A tensor is a value of the stage being built, or else a constant or a slot.
  Value* value = nullptr;
  std::optional<Constant> constant;
  int slot = -1;
  TensorType slot_type;
  // A padded tensor is held at its largest extent along one axis. This int64 scalar says how much of that is real.
  Var length = kAbsent;
  int padded_axis = 0;
  std::vector<Var> elements;  // Of a sequence. None is pending.
  // For errors: the node that made it, and a model input that it depends on.
  const Node* producer = nullptr;
  int root = -1;
};

// A set of inputs, by position.
template <class... Positions>
constexpr uint32_t inputs_at(Positions... positions) {
  return (0U | ... | (1U << positions));
}

using PaddedRule = bool (*)(OnnxNode& node);

struct Rule {
  void (*lower)(OnnxNode& node) = nullptr;
  uint32_t known = 0;           // The inputs whose values it needs. Those that are not constants become questions.
  int awaited = INT_MAX;        // It waits for only so many of its first inputs; the rest may be pending.
  PaddedRule padded = nullptr;  // Tried where it would have to wait for a length, or for a known input.

  bool needs_value(int input) const { return input < 32 && (known & inputs_at(input)) != 0; }
};

// A node, or what remains to be done for one.
struct Task {
  const Node* node = nullptr;
  Rule rule;
  std::vector<Var> inputs;
  std::vector<Var> outputs;
  std::vector<std::pair<std::string_view, Var>> captures;  // What the node's subgraphs read.
};

struct Lowering::State {
  const Model* model = nullptr;
  std::shared_ptr<const std::vector<InputSpec>> inputs;
  bool fixed = true;  // Whether every shape so far is the same in every run.
  bool first = true;
  std::vector<Variable> variables;  // At first, the model's inputs.
  std::vector<Task> tasks;          // Each after those it reads.
  std::vector<Var> results;
  std::vector<int> questions;
  const Node* asker = nullptr;  // Of the first question.
  int slot_count = 0;
};

}  // namespace planish::onnx
