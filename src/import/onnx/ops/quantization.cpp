// Quantised ops, as floating point between the roundings that they prescribe. passes/quantization.h finds the integers.
#include "import/onnx/ops/windows.h"
#include "import/onnx/registry.h"
#include "ir/ops/quantize.h"

namespace planish::onnx {
namespace {

Wire as_float(Wire x) { return x.cast(DType::kFloat32); }

// A scale or zero point, for the whole of x or for each index along `axis`, shaped to broadcast against x.
Wire spread(Wire parameter, Wire x, int64_t axis) {
  if (parameter.count() == 1) return parameter.scalar();
  if (parameter.rank() > 1) return parameter;
  return parameter.of_shape({x.extent(axis)}, "a scale or zero point").along(x.axis(axis), x.rank());
}

// Input `index` of QuantizeLinear or DequantizeLinear, which may also have a value for each block.
Wire linear_parameter(OnnxNode& n, int index) {
  const Wire x = n.input(0);
  const int64_t axis = n.integer("axis", 1);
  const int64_t block = n.integer("block_size", 0);
  if (block <= 0) return spread(n.input(index), x, axis);
  return n.input(index).repeat(axis, std::min(block, x.extent(axis))).slice(axis, 0, x.extent(axis));
}

// If a scale and a zero point are single known numbers, of a type that convolutions can take in.
std::optional<Quantizer> quantizer_of(Wire scale, Wire zero) {
  const auto is_known = [](Wire x) { return x.is_constant() && x.value()->constant->fixed() && x.count() == 1; };
  if (!is_known(scale) || !is_known(zero) || !is_byte(zero.dtype())) return std::nullopt;
  const auto number = [](Wire x) { return x.value()->constant->tensor().doubles()[0]; };
  const Quantizer quantizer = {zero.dtype(), static_cast<float>(number(scale)), static_cast<int>(number(zero))};
  return std::isnormal(quantizer.scale) && quantizer.scale > 0 ? std::optional(quantizer) : std::nullopt;
}

// round(x / scale) + zero, saturated to the type of `zero`.
Wire quantized(Wire x, Wire scale, Wire zero) {
  if (const std::optional<Quantizer> known = quantizer_of(scale, zero)) return add(Quantize{*known}, {x});
  const DType dtype = zero.dtype();
  if (is_float(dtype) || size_of(dtype) > 2) fail("cannot quantise to {}", name_of(dtype));
  const double levels = std::exp2(8 * size_of(dtype));
  const double lowest = is_signed_integer(dtype) ? -levels / 2 : 0;
  return map({as_float(x) / as_float(scale), as_float(zero)}, [&](Terms t) {
    return cast(minimum(maximum(call(Fn::kRound, t[0]) + t[1], lowest), lowest + levels - 1), dtype);
  });
}

Wire dequantized(Wire x, Wire scale, std::optional<Wire> zero, DType to = DType::kFloat32) {
  const std::optional<Quantizer> known = quantizer_of(scale, zero.value_or(x.filled({}, 0)));
  if (known && known->dtype == x.dtype()) return add(Dequantize{*known, to}, {x});
  return ((zero ? as_float(x) - as_float(*zero) : as_float(x)) * as_float(scale)).cast(to);
}

void quantize_linear(OnnxNode& n) {
  const Wire x = n.input(0);
  const Wire zero =
      n.has_input(2) ? linear_parameter(n, 2) : x.filled({}, 0).cast(n.dtype("output_dtype", DType::kUint8));
  n.set(quantized(x, linear_parameter(n, 1), zero));
}

void dequantize_linear(OnnxNode& n) {
  n.set(dequantized(n.input(0), linear_parameter(n, 1),
                    n.has_input(2) ? std::optional(linear_parameter(n, 2)) : std::nullopt,
                    n.dtype("output_dtype", n.input(1).dtype())));
}

// To uint8: the steps, their scale and their zero point.
Wires quantized_to_fit(Wire x) {
  const Wire none = x.filled({}, 0);
  const Wire low = call(Fn::kMin, x.flatten().reduce(Reduce::Kind::kMin, {0}).scalar(), none);
  const Wire high = call(Fn::kMax, x.flatten().reduce(Reduce::Kind::kMax, {0}).scalar(), none);
  const Wire scale =
      map({low, high}, [](Terms t) { return select(t[0] < t[1], (t[1] - t[0]) / 255, t[0].constant(1)); });
  const Wire zero = quantized(none - low, scale, none.cast(DType::kUint8));
  return {quantized(x, scale, zero), scale, zero};
}

void dynamic_quantize_linear(OnnxNode& n) {
  const Wires results = quantized_to_fit(as_float(n.input(0)));
  for (int i = 0; i < std::ssize(results); ++i) n.set(i, results[i]);
}

// Input `index` less its zero point, if it has one.
Wire centred(OnnxNode& n, int index, int zero_index, int64_t axis, DType dtype) {
  const Wire x = n.input(index).cast(dtype);
  return n.has_input(zero_index) ? x - spread(n.input(zero_index), x, axis).cast(dtype) : x;
}

// A product of each group's filters with its windows, as only MatMul has kernels that give int32.
void conv_integer(OnnxNode& n) {
  const Wire x = centred(n, 0, 2, 1, DType::kInt32);
  const Wire w = centred(n, 1, 3, 0, DType::kInt32);
  const Window window = window_over(n, x.shape(), kernel_of(x, w));
  const int64_t groups = n.integer("group", 1);
  if (groups < 1 || w.extent(0) % groups != 0 || x.extent(1) % groups != 0 || x.extent(1) / groups != w.extent(1))
    fail("the input {} does not suit weights {} in {} group(s)", to_string(x.shape()), to_string(w.shape()), groups);
  const Shape result = window.output_shape(x.shape(), w.extent(0));
  const int64_t depth = element_count(w.extents(1, w.rank()));
  const int64_t pixels = element_count({result.begin() + 2, result.end()});
  const Wire windows = window_taps(x, window, 0).move_axis(-1, 2).reshape({x.extent(0), groups, depth, pixels});
  n.set(matmul(w.reshape({groups, w.extent(0) / groups, depth}), windows).reshape(result));
}

void mat_mul_integer(OnnxNode& n) {
  n.set(matmul(centred(n, 0, 2, -2, DType::kInt32), centred(n, 1, 3, -1, DType::kInt32)));
}

void set_scaled_sums(OnnxNode& n, Wire sums, Wire scale, int bias) {
  const Wire y = (as_float(sums) * as_float(scale)).cast(scale.dtype());
  n.set(n.has_input(bias) ? y + n.input(bias) : y);
}

void mat_mul_integer_to_float(OnnxNode& n) {
  const Wire sums = matmul(centred(n, 0, 4, -2, DType::kInt32), centred(n, 1, 5, -1, DType::kInt32));
  set_scaled_sums(n, sums, n.input(2) * n.input(3), 6);
}

void dynamic_quantize_mat_mul(OnnxNode& n) {
  const Wires a = quantized_to_fit(as_float(n.input(0)));
  const Wire sums = matmul(a[0].cast(DType::kInt32) - a[2].cast(DType::kInt32), centred(n, 1, 3, -1, DType::kInt32));
  set_scaled_sums(n, sums, a[1] * n.input(2), 4);
}

// Input `index` as real numbers. Its scale and perhaps a zero point follow it.
Wire dequantized(OnnxNode& n, int index, int64_t axis = 0) {
  const Wire x = n.input(index);
  return dequantized(x, spread(n.input(index + 1), x, axis),
                     n.has_input(index + 2) ? std::optional(spread(n.input(index + 2), x, axis)) : std::nullopt);
}

// By the scale that is input `index`, and the zero point that may follow it.
Wire requantized(OnnxNode& n, Wire y, int index, DType dtype) {
  return quantized(y, n.input(index).scalar(),
                   n.has_input(index + 1) ? n.input(index + 1).scalar() : y.filled({}, 0).cast(dtype));
}

void qlinear_conv(OnnxNode& n) {
  std::optional<Wire> bias = n.optional_input(8);
  if (bias) bias = as_float(*bias) * (as_float(n.input(1).scalar()) * as_float(n.input(4)));
  n.set(requantized(n, convolve(n, dequantized(n, 0, 1), dequantized(n, 3), bias), 6, n.input(7).dtype()));
}

void qlinear_mat_mul(OnnxNode& n) {
  const Wire y = matmul(dequantized(n, 0, -2), dequantized(n, 3, -1));
  n.set(quantized(y, spread(n.input(6), y, -2), spread(n.input(7), y, -2)));
}

template <Fn kFn>
void qlinear_binary(OnnxNode& n) {
  n.set(requantized(n, call(kFn, dequantized(n, 0), dequantized(n, 3)), 6, n.input(0).dtype()));
}

// QLinearX is the standard X, with the same attributes, between a dequantisation and a quantisation.
void qlinear_unary(OnnxNode& n) {
  if (n.flag("channels_last")) fail("channels_last is not supported: use the model as it was before optimisation");
  const DType dtype = n.input(0).dtype();
  n.substitute(0, dequantized(n, 0));
  rule_for({.op_type = n.op_type().substr(std::string_view("QLinear").size())}).lower(n);
  n.set(requantized(n, n.output(0), 3, dtype));
}

void qlinear_softmax(OnnxNode& n) {
  const Wire x = dequantized(n, 0);
  const int axis = x.axis(n.integer("axis", -1));
  const Wire y = n.integer("opset") >= 13 ? x.softmax(axis) : x.flatten(axis).softmax(1).reshape(x.shape());
  n.set(requantized(n, y, 3, n.input(0).dtype()));
}

void qlinear_concat(OnnxNode& n) {
  Wires parts;
  for (int index = 2; index < n.input_count(); index += 3) parts.push_back(dequantized(n, index));
  const DType dtype = n.input(2).dtype();
  n.set(requantized(n, concat(parts, n.integer("axis")), 0, dtype));
}

void qlinear_where(OnnxNode& n) {
  n.set(requantized(n, select(n.input(0), dequantized(n, 1), dequantized(n, 4)), 7, n.input(1).dtype()));
}

void qgemm(OnnxNode& n) {
  const Wire a = dequantized(n, 0).of_rank(2, "A").move_axis(n.flag("transA") ? 1 : 0, 0);
  const int columns = n.flag("transB") ? 0 : 1;
  Wire y = matmul(a, dequantized(n, 3, columns).of_rank(2, "B").move_axis(columns, 1));
  if (n.has_input(6)) y = y + as_float(n.input(6)) * n.input(1).scalar() * n.input(4);
  y = y * n.real("alpha", 1);
  n.set(n.has_input(7) ? requantized(n, y, 7, n.input(0).dtype()) : y);
}

}  // namespace

Operators quantization_operators() {
  return {
      {"QuantizeLinear", {quantize_linear}},
      {"DequantizeLinear", {dequantize_linear}},
      {"com.microsoft.QuantizeLinear", {quantize_linear}},
      {"com.microsoft.DequantizeLinear", {dequantize_linear}},
      {"DynamicQuantizeLinear", {dynamic_quantize_linear}},
      {"ConvInteger", {conv_integer}},
      {"MatMulInteger", {mat_mul_integer}},
      {"QLinearConv", {qlinear_conv}, "Scaled in floating point, so a result at a tie may differ by one step."},
      {"QLinearMatMul", {qlinear_mat_mul}, "As QLinearConv."},
      {"com.microsoft.MatMulIntegerToFloat", {mat_mul_integer_to_float}},
      {"com.microsoft.DynamicQuantizeMatMul", {dynamic_quantize_mat_mul}},
      {"com.microsoft.QGemm", {qgemm}},
      {"com.microsoft.QLinearAdd", {qlinear_binary<Fn::kAdd>}},
      {"com.microsoft.QLinearMul", {qlinear_binary<Fn::kMul>}},
      {"com.microsoft.QLinearSigmoid", {qlinear_unary}},
      {"com.microsoft.QLinearLeakyRelu", {qlinear_unary}},
      {"com.microsoft.QLinearAveragePool", {qlinear_unary}},
      {"com.microsoft.QLinearGlobalAveragePool", {qlinear_unary}},
      {"com.microsoft.QLinearSoftmax", {qlinear_softmax}},
      {"com.microsoft.QLinearConcat", {qlinear_concat}},
      {"com.microsoft.QLinearWhere", {qlinear_where}},
  };
}

}  // namespace planish::onnx
