// Steps made by hand, and the check that every tactic of a target computes what the reference does.
#pragma once

#include "backend/target.h"
#include "ir/expr.h"
#include "ir/window.h"

namespace planish::testing {

// An operand in memory. A float16 or bfloat16 one stands for a float32 tensor stored narrow.
Operand stored(DType dtype, const Layout& layout);
// Channels-last, as channels [first, first + C) of a wider tensor. The pitch and `first` are multiples of 8;
// for bytes on a GPU, of 16.
Operand pixels(DType dtype, const Shape& shape, int64_t first = 8);
Operand constant(const Tensor& tensor);
// Gives each operand that is not a constant a buffer of its own.
Step make_step(Op op, std::vector<Operand> inputs, std::vector<Operand> outputs,
               Precision precision = Precision::kFp32);

Window square_window(int64_t kernel, int64_t stride, int64_t pad, int64_t dilation = 1);
// A float32 expression of `inputs` inputs.
Expr expression(int inputs, const std::function<Term(std::span<const Term>)>& body);

struct ConvCase {
  Shape input;
  int64_t filters = 0;
  Window window;
  int64_t groups = 1;
  std::optional<Expr> epilogue;  // Each further input that it reads is a channels-last tensor like the result.
  std::vector<int64_t> splits;
  std::optional<DType> output_type;  // Unset: the precision's.
};
Step conv_step(const ConvCase& problem, Precision precision);
// Of integers, whose sums are scaled to about 1. Results that stay floats show a sum that is off by one.
Step byte_step(const ConvCase& problem, const Quantizer& input, const std::optional<Quantizer>& output = {});
// A convolution whose outputs are quantised, each with a scale of its own; and one whose only operand is.
Step with_quantized_outputs(Step step, const Quantizer& first);
Step with_quantized_operand(Step step, const Quantizer& quantizer);

// Fails the current test for each tactic that is wrong, and if there is none.
void expect_every_tactic_right(Target& target, const Step& step, const TacticQuery& query = {});

}  // namespace planish::testing
