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
  Layout layout = Layout::channels_last(shape, round_up(first + shape[1], is_byte(dtype) ? 16 : 8));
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

Step byte_step(const ConvCase& problem, const Quantizer& input, const std::optional<Quantizer>& output) {
  Step step = conv_step(problem, Precision::kFp32);
  Conv conv = *step.op.as<Conv>();
  conv.zero = input.zero;
  const Tensor factors = random_tensor({DType::kFloat32, {2, problem.filters}}, 2);
  const auto depth = static_cast<float>(problem.input[1] * problem.window.taps());
  for (float& scale : factors.as<float>().subspan(problem.filters)) scale = (2 + scale) / 10000 / std::sqrt(depth);
  step.inputs[0] = pixels(input.dtype, problem.input, 16);
  step.inputs[1] = constant(random_tensor({DType::kFloat32, step.inputs[1].shape()}, 1, 127).cast(DType::kInt8));
  step.inputs[2] = constant(factors);
  step = make_step(conv, step.inputs, step.outputs);
  return output ? with_quantized_outputs(step, *output) : step;
}

Step with_quantized_outputs(Step step, const Quantizer& first) {
  Conv conv = *step.op.as<Conv>();
  for (Operand& output : step.outputs) {
    output = pixels(first.dtype, output.shape(), 16);
    conv.quantizers.push_back({first.dtype, first.scale * static_cast<float>(1 + conv.quantizers.size()), first.zero});
  }
  return make_step(conv, step.inputs, step.outputs, step.precision);
}

Step with_quantized_operand(Step step, const Quantizer& quantizer) {
  Conv conv = *step.op.as<Conv>();
  ExprBuilder builder;
  const std::vector<Term> terms = {builder.input(0, DType::kFloat32),
                                   quantizer.dequantize(builder.input(1, quantizer.dtype), DType::kFloat32)};
  conv.epilogue = builder.finish(builder.inline_expr(conv.epilogue.value(), terms));
  step.inputs.back() = pixels(quantizer.dtype, step.inputs.back().shape(), 16);
  return make_step(conv, step.inputs, step.outputs, step.precision);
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
