// Applies an op's epilogue to one of its outputs, seen as a matrix.
#pragma once

#include "backend/tactic.h"
#include "cpu/epilogue_form.h"
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/requantize.h"
#include "cpu/kernels/sink.h"
#include "cpu/program.h"

namespace planish::cpu {

// A kernel puts its sums into sink(), which is the output itself, and soon calls finish(), while they are in the cache.
class Epilogue {
 public:
  struct Region {
    int64_t row, rows, column, columns;
  };

  // The columns are `column_axis`; the rows are all the other axes, in order.
  Epilogue(Isa isa, const Step& step, const std::optional<Expr>& expr, size_t output, int column_axis);

  // If not, the output's columns are not adjacent, and there is no sink: use finish_from() alone.
  bool has_sink() const { return column_strides_[0] == 1; }
  // Its rows hold for as long as the output's are evenly spaced.
  Sink sink(const Launch& launch, int64_t row, int64_t column) const;
  void finish(const Launch& launch, const Region& region, std::byte* scratch) const;
  void finish_from(const Block& sums, const Launch& launch, const Region& region, std::byte* scratch) const;
  // For a convolution of integers, which has no sink. It may overwrite the sums.
  void finish_integers(const IntegerSums& sums, const Launch& launch, const Region& region, std::byte* scratch) const;

  // Adds what the sink and finish() will touch.
  void look_ahead(const Launch& launch, const Region& region, Lookahead& lookahead) const;

  int64_t scratch_bytes() const { return program_ ? program_->scratch_bytes() : 0; }

 private:
  // Operands are numbered as the expression's inputs, with the output in the place of the sums.
  Block block(const Launch& launch, size_t operand, int64_t row, int64_t column) const;
  void interpret(const Block* sums, const Launch& launch, const Region& region, std::byte* scratch) const;

  size_t output_;
  std::vector<DType> types_;  // The output's is first.
  Loop rows_;
  Strides column_strides_;
  const ElementwiseKernels& kernels_;
  Requantize requantize_;
  std::optional<Quantizer> quantizer_;  // Of the output.
  EpilogueForm form_;                   // The identity if there is a program.
  std::optional<Program> program_;
};

// One for each output of a Conv.
std::vector<Epilogue> conv_epilogues(Isa isa, const Step& step);
int64_t most_scratch_bytes(std::span<const Epilogue> epilogues);

}  // namespace planish::cpu
