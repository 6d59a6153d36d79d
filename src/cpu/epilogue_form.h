// Recognises the epilogues and other expressions that have a faster way than the interpreter.
#pragma once

#include "cpu/kernels/elementwise.h"
#include "ir/quantizer.h"

namespace planish::cpu {

struct Residual {
  int input = 0;  // Of the expression; 0, which is the sums, for none.
  std::optional<Quantizer> quantizer;
};

// activation(sums + before) + after, perhaps rounded to a grid.
struct EpilogueForm {
  Residual before;
  Activation activation;
  Residual after;
  std::optional<Grid> grid;
};

std::optional<EpilogueForm> form_of(const Expr& expr);

// clamp(first input + second, low, high), all three quantised.
struct SumForm {
  std::array<Quantizer, 2> addends;
  float low, high;
  Quantizer result;
};

std::optional<SumForm> sum_form_of(const Expr& expr);

}  // namespace planish::cpu
