// Reads a tensor as one formula, however the model has cut that into Pointwise nodes, and past casts between floats.
#pragma once

#include "ir/expr.h"
#include "ir/graph.h"

namespace planish {

class Formula {
 public:
  explicit Formula(Value* value);

  bool is(Fn fn) const { return node_ && instruction().fn == fn; }
  Formula operator[](int operand) const;
  // The tensor that holds it, if one does.
  Value* value() const { return value_; }
  // The node that computes it, if that is a T other than Pointwise.
  template <class T>
  const Node* made_by() const {
    return !node_ && produced_by<T>(leaf_) ? leaf_->producer : nullptr;
  }
  std::optional<double> scalar() const;

  // If it is `fn` of two operands: `match` of them in order, or else the other way round.
  template <class Match>
  auto either_way(Fn fn, const Match& match) const -> decltype(match(*this, *this)) {
    if (!is(fn)) return {};
    auto found = match((*this)[0], (*this)[1]);
    return found ? found : match((*this)[1], (*this)[0]);
  }

  bool operator==(const Formula& other) const {
    return leaf_ == other.leaf_ && node_ == other.node_ && index_ == other.index_;
  }

 private:
  const Instruction& instruction() const;
  void enter(Value* value);
  void settle();  // Moves past inputs and casts.

  Value* value_ = nullptr;
  // A tensor that no Pointwise computes, or else an instruction of one.
  Value* leaf_ = nullptr;
  const Node* node_ = nullptr;
  int index_ = 0;
};

}  // namespace planish
