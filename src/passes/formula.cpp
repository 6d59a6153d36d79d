#include "passes/formula.h"

#include "ir/ops/pointwise.h"

namespace planish {
namespace {

const std::vector<Instruction>& code_of(const Node* node) { return node->op.as<Pointwise>()->expr.code; }

}  // namespace

Formula::Formula(Value* value) : value_(value) {
  enter(value);
  settle();
}

const Instruction& Formula::instruction() const { return code_of(node_)[index_]; }

Formula Formula::operator[](int operand) const {
  Formula found = *this;
  found.value_ = nullptr;
  found.index_ = instruction().operands[operand];
  found.settle();
  return found;
}

std::optional<double> Formula::scalar() const {
  if (is(Fn::kConstant) && is_float(instruction().dtype)) return instruction().real;
  if (leaf_ && leaf_->constant && leaf_->count() == 1) return leaf_->constant->tensor().doubles()[0];
  return std::nullopt;
}

void Formula::enter(Value* value) {
  const Pointwise* pointwise = produced_by<Pointwise>(value);
  leaf_ = pointwise ? nullptr : value;
  node_ = pointwise ? value->producer : nullptr;
  index_ = pointwise ? static_cast<int>(pointwise->expr.code.size()) - 1 : 0;
}

void Formula::settle() {
  // Once a cast has rounded, what lies behind it cannot stand for the formula.
  for (bool exact = true; node_;) {
    const Instruction& step = instruction();
    if (step.fn == Fn::kInput) {
      if (exact) value_ = node_->inputs[step.integer];
      enter(node_->inputs[step.integer]);
    } else if (step.fn == Fn::kCast && computes_as_float32(step.dtype) &&
               computes_as_float32(code_of(node_)[step.operands[0]].dtype)) {
      exact = exact && step.dtype == DType::kFloat32;
      index_ = step.operands[0];
    } else {
      return;
    }
  }
}

}  // namespace planish
