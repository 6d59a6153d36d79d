#include "support/steps.h"

#include <gtest/gtest.h>

#include <cmath>

#include "backend/reference_tactic.h"
#include "backend/trial.h"
#include "backend/weight_store.h"
#include "base/math.h"
#include "ir/ops/conv.h"
#include "support/tensors.h"

namespace planish::testing {

Operand stored(DType dtype, const Layout& layout) {
  return {.dtype = dtype, .logical = computes_as_float32(dtype) ? DType::kFloat32 : dtype, .layout = layout};
}

Operand pixels(DType dtype, const Shape& shape, int64_t first) {
  Layout layout = Layout::channels_last(shape, round_up(first + shape[1], 8));
  layout.offset = first;
  return stored(dtype, layout);
}

Operand constant(const Tensor& tensor) {
  return {tensor.dtype(), tensor.dtype(), Layout::dense(tensor.shape()), -1, Constant(tensor)};
}

Step make_step(Op op, std::vector<Operand> inputs, std::vector<Operand> outputs, Precision precision) {
  int buffers = 0;
  for (std::vector<Operand>* operands : {&inputs, &outputs})
    for (Operand& operand : *operands)
      if (!operand.constant) operand.buffer = buffers++;
  return {std::move(op), std::move(inputs), std::move(outputs), precision};
}

Window square_window(int64_t kernel, int64_t stride, int64_t pad, int64_t dilation) {
  return {{kernel, kernel}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

Expr expression(int inputs, const std::function<Term(std::span<const Term>)>& body) {
  ExprBuilder builder;
  std::vector<Term> terms(inputs);
  for (int i = 0; i < inputs; ++i) terms[i] = builder.input(i, DType::kFloat32);
  return builder.finish(body(terms));
}

Step conv_step(const ConvCase& problem, Precision precision) {
  const DType dtype = activation_type(precision);
  Shape filter = {problem.filters, problem.input[1] / problem.groups};
  filter.insert(filter.end(), problem.window.kernel.begin(), problem.window.kernel.end());
  const double scale = std::sqrt(6.0 / static_cast<double>(filter[1] * problem.window.taps()));
  std::vector<Operand> inputs = {pixels(dtype, problem.input),
                                 constant(random_tensor({DType::kFloat32, filter}, 1, scale)),
                                 constant(random_tensor({DType::kFloat32, {problem.filters}}, 2))};
  Shape shape = problem.window.output_shape(problem.input, problem.filters);
  if (problem.epilogue)
    for (const Instruction& instruction : problem.epilogue->code)
      if (instruction.fn == Fn::kInput && instruction.integer > 0) inputs.push_back(pixels(dtype, shape, 16));
  std::vector<Operand> outputs;
  for (const int64_t channels : problem.splits.empty() ? Shape{problem.filters} : problem.splits) {
    shape[1] = channels;
    outputs.push_back(pixels(problem.output_type.value_or(dtype), shape));
  }
  return make_step(Conv{problem.window, problem.groups, problem.epilogue, problem.splits}, inputs, outputs, precision);
}

void expect_every_tactic_right(Target& target, const Step& step, const TacticQuery& query) {
  const std::vector<Tactic> tactics = target.tactics(step, query);
  EXPECT_FALSE(tactics.empty()) << "no tactic for " << signature(step);
  std::vector<std::string> sources;
  for (const Tactic& tactic : tactics)
    if (!tactic.source.empty()) sources.push_back(tactic.source);
  target.compile(sources);

  WeightStore weights(target);
  const std::unique_ptr<Queue> queue = target.make_queue();
  Trial trial(target, *queue, step, PreparedStep(step, reference_tactic(step), weights));
  for (const Tactic& tactic : tactics)
    EXPECT_LE(trial.error(PreparedStep(step, tactic, weights)), trial.tolerance())
        << tactic.name << " on " << signature(step);
}

}  // namespace planish::testing
