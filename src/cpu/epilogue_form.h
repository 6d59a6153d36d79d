// Recognises the epilogues that have a faster way than the interpreter.
#pragma once

#include "cpu/kernels/elementwise.h"

namespace planish::cpu {

// activation(sums + before) + after.
struct EpilogueForm {
  int before = 0;  // An input of the expression; 0, which is the sums, for none.
  Activation activation;
  int after = 0;
};

std::optional<EpilogueForm> form_of(const Expr& expr);

}  // namespace planish::cpu
