#include <algorithm>
#include <numeric>

#include "ir/ops/conv.h"
#include "ir/ops/matmul.h"
#include "ir/ops/pointwise.h"
#include "ir/ops/pool.h"
#include "problems.h"
#include "support/steps.h"
#include "support/tensors.h"

namespace planish::testing {
namespace {

constexpr DType kHalf = DType::kFloat16;
constexpr DType kFloat = DType::kFloat32;
using Terms = std::span<const Term>;

Expr silu() {
  return expression(1, [](Terms x) { return call(Fn::kSilu, x[0]); });
}
Expr gelu() {
  return expression(1, [](Terms x) { return x[0] * (call(Fn::kErf, x[0] / 1.4142135) + 1) * 0.5; });
}
Expr silu_then_add() {
  return expression(2, [](Terms x) { return call(Fn::kSilu, x[0]) + x[1]; });
}
Expr add_then_relu() {
  return expression(2, [](Terms x) { return maximum(x[0] + x[1], 0); });
}
Expr scale_and_shift() {
  return expression(3, [](Terms x) { return x[0] * x[1] + x[2]; });
}

Step half(const ConvCase& problem) { return conv_step(problem, Precision::kFp16); }
Step single(const ConvCase& problem) { return conv_step(problem, Precision::kFp32); }

// With a constant for each channel, and a float32 tensor that is not channels-last.
Step with_odd_operands(ConvCase problem, Precision precision) {
  problem.epilogue = scale_and_shift();
  Step step = conv_step(problem, precision);
  const Shape shape = step.outputs[0].shape();
  step.inputs[3] = constant(random_tensor({kFloat, {shape[1], 1, 1}}, 3));
  step.inputs[3].layout = step.inputs[3].layout.broadcast_to(shape);
  step.inputs[4] = stored(kFloat, Layout::dense(shape));
  return make_step(step.op, step.inputs, step.outputs, precision);
}

Step reading(Step step, DType dtype, const Layout& layout) {
  step.inputs[0].dtype = dtype;
  step.inputs[0].layout = layout;
  return step;
}

Step raw_stem(const ConvCase& problem, Precision precision = Precision::kFp16) {
  return reading(conv_step(problem, precision), kFloat, Layout::dense(problem.input));
}

// As a detector's head: [N,rows,...,width] in a larger tensor, with a factor for each column and a term for each pixel.
Step in_rows(Step step, int64_t width, bool decodes = true) {
  Conv conv = *step.op.as<Conv>();
  conv.row_width = width;
  const Shape shape = conv.as_rows(step.outputs[0].layout).shape;
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end() - 1);
  Shape whole = shape;
  std::rotate(whole.begin() + 1, whole.end() - 2, whole.end() - 1);
  whole[1] += 2;
  const Layout output = Layout::dense(whole).sliced(1, 1, whole[1] - 2).permuted(order);
  if (decodes) {
    conv.epilogue = expression(3, [](Terms x) { return call(Fn::kSigmoid, x[0]) * x[1] + x[2]; });
    for (const Shape& own : {Shape(shape.end() - 2, shape.end()), Shape(shape.begin() + 1, shape.end())}) {
      Operand& operand = step.inputs.emplace_back(constant(random_tensor({kFloat, own}, 3)));
      operand.layout = operand.layout.broadcast_to(shape);
    }
  }
  return make_step(conv, step.inputs, {stored(kFloat, output)}, step.precision);
}

Step pool(Pool op, DType dtype, const Shape& input) {
  const Shape output = op.window.output_shape(input, input[1]);
  return make_step(std::move(op), {pixels(dtype, input, 16)}, {pixels(dtype, output, 16)});
}

const Window kOne = square_window(1, 1, 0);
const Window kThree = square_window(3, 1, 1);
const Window kUneven = {{3, 5}, {2, 1}, {1, 1}, {0, 3}, {1, 1}};
const Window kCube = {{3, 2, 3}, {1, 2, 1}, {1, 1, 2}, {1, 0, 2}, {1, 1, 0}};
const Window kLine = {{5}, {2}, {1}, {2}, {1}};

}  // namespace

std::vector<Step> tensor_core_convolutions() {
  Step mixed = half({{1, 32, 9, 9}, 48, kOne, 1, silu(), {16, 32}});
  mixed.outputs[1].dtype = kFloat;
  return {
      half({{2, 64, 9, 11}, 64, kThree, 1, silu_then_add()}),
      half({{1, 128, 63, 1}, 255, kOne, 1, {}, {}, kFloat}),
      half({{1, 200, 5, 13}, 1000, kOne, 1, gelu()}),
      half({{3, 24, 8, 8}, 24, kThree, 1, add_then_relu()}),
      half({{1, 5, 17, 7}, 13, kThree, 1, silu_then_add()}),
      half({{1, 64, 17, 19}, 96, square_window(3, 2, 1), 1, silu(), {32, 16, 48}}),
      half({{2, 40, 15, 15}, 32, square_window(1, 2, 0)}),
      half({{1, 16, 13, 21}, 40, kUneven}),
      half({{1, 32, 14, 14}, 32, square_window(3, 1, 3, 3)}),
      half({{1, 16, 20, 20}, 16, square_window(3, 2, 12, 12)}),
      half({{2, 16, 150}, 32, kLine}),
      half({{1, 16, 3, 5, 7}, 32, Window::unit(3)}),
      half({{1, 576, 7, 7}, 64, kThree, 1, silu_then_add()}),
      half({{1, 2048, 1, 1}, 100, kOne, 1, {}, {}, kFloat}),
      // Enough tiles for persistent CTAs to go round their rings.
      half({{3, 16, 125, 131}, 32, kThree, 1, silu_then_add()}),
      half({{5, 72, 67, 67}, 192, kOne, 1, add_then_relu()}),
      half({{9, 128, 37, 37}, 256, square_window(2, 2, 0), 1, silu()}),
      half({{1, 1024, 3, 1500}, 512, kOne}),
      with_odd_operands({{2, 32, 7, 9}, 40, kThree}, Precision::kFp16),
      conv_step({{1, 48, 9, 9}, 64, kThree, 1, silu_then_add()}, Precision::kBf16),
      mixed,
  };
}

std::vector<Step> row_convolutions() {
  Step planes = in_rows(half({{2, 80, 9, 13}, 80, kOne}), 80);
  planes.outputs[0].layout = planes.op.as<Conv>()->as_rows(Layout::dense({2, 84, 9, 13}).sliced(1, 4, 80));
  return {
      planes,
      in_rows(half({{2, 128, 9, 7}, 255, kOne}), 85),
      in_rows(half({{3, 16, 9, 11}, 42, kThree}), 14),
      in_rows(half({{1, 1024, 1, 3}, 12, kOne}), 4, false),
      in_rows(conv_step({{2, 24, 33}, 35, kLine}, Precision::kTf32), 35),
      // Enough tiles for persistent CTAs to use their squares again.
      in_rows(byte_step({{9, 32, 67, 67}, 255, kOne}, {DType::kInt8, 0.02F}), 85),
  };
}

std::vector<Step> stems() {
  const Shape flipped = {1, 2, 19, 33};
  return {
      raw_stem({{2, 3, 66, 70}, 32, square_window(6, 2, 2), 1, silu()}),
      raw_stem({{1, 3, 37, 31}, 72, square_window(7, 2, 3), 1, add_then_relu()}),
      raw_stem({{1, 1, 17, 33}, 11, kThree}),
      raw_stem({{5, 1, 250, 260}, 8, kThree}),  // More tiles than CTAs.
      half({{1, 3, 40, 45}, 32, square_window(11, 4, 2)}),
      raw_stem({{1, 4, 20, 20}, 16, kUneven, 1, {}, {}, kFloat}, Precision::kBf16),
      reading(half({flipped, 48, kThree, 1, silu(), {16, 32}}), kHalf, Layout::dense(flipped).sliced(3, 32, 33, -1)),
  };
}

std::vector<Step> tf32_products() {
  const auto tf32 = [](const ConvCase& problem) { return conv_step(problem, Precision::kTf32); };
  const Operand matrices = dense(kFloat, {3, 33, 44});
  return {
      tf32({{2, 64, 9, 11}, 64, kThree, 1, silu_then_add()}),
      tf32({{1, 13, 17, 19}, 45, square_window(3, 2, 1), 1, silu(), {32, 13}}),
      tf32({{1, 7, 9, 9}, 16, kThree}),
      tf32({{1, 580, 63, 1}, 100, kOne}),
      tf32({{1, 9, 4, 7, 9}, 24, kCube}),
      tf32({{1, 32, 11, 9}, 48, kUneven, 4}),
      raw_stem({{2, 3, 37, 31}, 72, square_window(7, 2, 3), 1, silu()}, Precision::kTf32),
      raw_stem({{1, 1, 17, 33}, 11, kThree}, Precision::kTf32),
      make_step(MatMul{}, {matrices, stored(kFloat, matrices.layout.permuted({{0, 2, 1}})), dense(kFloat, {33})},
                {dense(kFloat, {3, 33, 33})}, Precision::kTf32),
  };
}

std::vector<Step> integer_layers() {
  const Quantizer signed_byte = {DType::kInt8, 0.02F};
  const Quantizer unsigned_byte = {DType::kUint8, 0.01F};
  const Quantizer shifted = {DType::kUint8, 0.02F, 90};
  const auto rough = [](const Step& step) { return make_step(step.op, step.inputs, step.outputs, Precision::kFp16); };
  const Operand bytes = pixels(DType::kInt8, {2, 48, 9, 11}, 16);
  return {
      byte_step({{2, 64, 9, 11}, 64, kThree}, signed_byte),
      byte_step({{1, 200, 63, 1}, 255, kOne}, unsigned_byte),
      byte_step({{1, 5, 17, 7}, 13, kThree, 1, silu_then_add()}, unsigned_byte, signed_byte),
      byte_step({{1, 128, 17, 19}, 128, square_window(3, 2, 1), 1, silu(), {32, 16, 80}}, signed_byte, shifted),
      byte_step({{1, 1152, 7, 7}, 64, kThree, 1, silu()}, signed_byte, signed_byte),
      byte_step({{1, 13, 4, 7, 9}, 24, kCube}, unsigned_byte, unsigned_byte),
      with_quantized_operand(
          rough(byte_step({{3, 16, 125, 131}, 32, kThree, 1, silu_then_add()}, signed_byte, signed_byte)), signed_byte),
      with_quantized_operand(
          rough(byte_step({{5, 144, 67, 67}, 256, kOne, 1, add_then_relu()}, unsigned_byte, unsigned_byte)), shifted),
      with_quantized_outputs(raw_stem({{2, 3, 66, 70}, 16, square_window(6, 2, 2), 1, silu()}), signed_byte),
      with_quantized_outputs(half({{2, 24, 9, 11}, 24, kThree, 24}), shifted),
      with_quantized_operand(with_quantized_outputs(single({{2, 17, 9, 15}, 72, kThree, 1, silu_then_add()}), shifted),
                             signed_byte),
      pool({Pool::Kind::kMax, square_window(5, 1, 2)}, DType::kInt8, {2, 32, 9, 11}),
      pool({Pool::Kind::kMax, square_window(3, 2, 1)}, DType::kUint8, {2, 16, 9, 11}),
      make_step(Pointwise{Expr::identity(DType::kInt8)}, {bytes}, {pixels(DType::kInt8, bytes.shape(), 32)}),
  };
}

std::vector<Step> plain_convolutions() {
  Step computed = single({{1, 6, 9, 9}, 10, kThree, 2});
  for (const int i : {1, 2}) computed.inputs[i] = stored(kFloat, computed.inputs[i].layout);
  Step wide = computed;
  for (std::vector<Operand>* operands : {&wide.inputs, &wide.outputs})
    for (Operand& operand : *operands) operand.dtype = operand.logical = DType::kFloat64;
  return {
      single({{2, 17, 9, 15}, 68, kThree, 1, silu_then_add()}),
      single({{1, 16, 8, 8}, 33, kOne, 1, silu(), {16, 17}}),
      raw_stem({{1, 3, 31, 33}, 16, square_window(6, 2, 2), 1, silu()}, Precision::kFp32),
      half({{1, 32, 11, 9}, 48, kUneven, 4, add_then_relu()}),
      half({{2, 8, 4, 7, 9}, 24, kCube}),
      half({{1, 13, 5, 9, 9}, 139, kCube, 1, silu_then_add()}),
      half({{2, 64, 9, 9}, 64, kThree, 16, silu()}),
      half({{1, 6, 9, 9}, 9, kThree, 3}),
      conv_step({{1, 144, 12, 11}, 80, kThree, 2, {}, {}, kFloat}, Precision::kBf16),
      single({{2, 6, 70}, 12, kLine, 6}),
      with_odd_operands({{2, 8, 7, 9}, 16, kThree}, Precision::kFp32),
      make_step(computed.op, computed.inputs, computed.outputs),
      make_step(wide.op, wide.inputs, wide.outputs),
  };
}

std::vector<Step> depthwise_convolutions() {
  return {
      half({{2, 24, 9, 11}, 24, kThree, 24, silu_then_add()}),
      half({{1, 96, 19, 19}, 96, square_window(3, 2, 1), 96, {}, {}, kFloat}),
      half({{1, 16, 13, 10}, 16, square_window(7, 1, 3), 16}),
      half({{1, 13, 7, 7}, 13, kThree, 13}),
      single({{1, 12, 13, 21}, 12, kUneven, 12, add_then_relu()}),
      single({{1, 8, 14, 14}, 8, square_window(3, 1, 4, 4), 8}),
      conv_step({{2, 8, 37}, 8, kLine, 8}, Precision::kBf16),
  };
}

std::vector<Step> matrix_products() {
  const auto product = [](DType dtype, const Layout& a, const Layout& b, const Shape& result, bool masked) {
    const Operand output = stored(dtype, Layout::dense(result));
    std::vector<Operand> inputs = {stored(dtype, a), stored(dtype, b),
                                   constant(random_tensor({output.logical, {result.back()}}, 1, 3))};
    if (masked) inputs.push_back(stored(kFloat, Layout::dense({result.back()}).broadcast_to(result)));
    return make_step(MatMul{masked ? std::optional(add_then_relu()) : std::nullopt}, inputs, {output},
                     dtype == kHalf ? Precision::kFp16 : Precision::kFp32);
  };
  const Layout heads = Layout::dense({2, 33, 3, 24});
  return {
      product(kHalf, heads.permuted({{0, 2, 1, 3}}), heads.permuted({{0, 2, 3, 1}}), {2, 3, 33, 33}, true),
      product(kHalf, Layout::dense({2, 3, 72, 40}), Layout::dense({2, 40, 3, 72}).permuted({{0, 2, 1, 3}}),
              {2, 3, 72, 72}, false),
      product(kFloat, Layout::dense({2, 1, 129, 17}), Layout::dense({1, 3, 17, 65}), {2, 3, 129, 65}, false),
      product(kFloat, Layout::dense({5, 0}), Layout::dense({0, 7}), {5, 7}, false),
      product(DType::kInt32, Layout::dense({31, 16}), Layout::dense({16, 1}), {31, 1}, false),
  };
}

std::vector<Step> poolings() {
  Window overhanging = square_window(3, 2, 1);
  overhanging.ceil_mode = true;
  return {
      pool({Pool::Kind::kMax, square_window(5, 1, 2)}, kHalf, {2, 24, 9, 11}),
      pool({Pool::Kind::kMax, square_window(13, 1, 6)}, DType::kBFloat16, {1, 8, 15, 15}),
      pool({Pool::Kind::kMax, square_window(2, 2, 0, 3)}, kFloat, {1, 12, 14, 13}),
      pool({Pool::Kind::kMean, overhanging}, kHalf, {1, 16, 10, 12}),
      pool({Pool::Kind::kMean, overhanging, true}, kFloat, {2, 8, 10, 12}),
      pool({Pool::Kind::kMean, kCube}, kFloat, {1, 5, 4, 7, 9}),
      pool({Pool::Kind::kMax, kLine}, DType::kUint8, {2, 16, 40}),
  };
}

}  // namespace planish::testing
