// Builds one expression out of several, over the distinct tensors that they read.
#pragma once

#include <algorithm>

#include "ir/expr.h"
#include "ir/graph.h"

namespace planish {

class FusedExpr {
 public:
  // Tensors are numbered in order of first appearance. A scalar that is the same at every shape is written in.
  Term read(Value* value) {
    if (value->constant && value->constant->fixed() && value->count() == 1) {
      const Tensor scalar = value->constant->tensor();
      return is_float(value->dtype()) ? builder_.real(scalar.doubles()[0], value->dtype())
                                      : builder_.integer(scalar.integers()[0], value->dtype());
    }
    auto found = std::find(inputs_.begin(), inputs_.end(), value);
    if (found == inputs_.end()) found = inputs_.insert(found, value);
    return builder_.input(static_cast<int>(found - inputs_.begin()), value->dtype());
  }

  // `expr` of `inputs`, with `term` standing for `replaced` among them.
  Term apply(const Expr& expr, std::span<Value* const> inputs, const Value* replaced = nullptr, Term term = {}) {
    std::vector<Term> terms;
    for (Value* input : inputs) terms.push_back(input == replaced ? term : read(input));
    return builder_.inline_expr(expr, terms);
  }

  Expr finish(Term result) const { return builder_.finish(result); }
  const std::vector<Value*>& inputs() const { return inputs_; }

  // Whether kernels can hold it in registers.
  bool fits(Term result) const { return inputs_.size() <= kMaxExprInputs && finish(result).code.size() <= kMaxLength; }

 private:
  static constexpr size_t kMaxLength = 64;

  ExprBuilder builder_;
  std::vector<Value*> inputs_;
};

}  // namespace planish
