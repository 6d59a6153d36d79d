// Activation functions.
#include <numbers>

#include "import/onnx/ops/windows.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

constexpr float kSeluAlpha = 1.67326319F;
constexpr float kSeluGamma = 1.05070102F;

using Activation = Term (*)(const OnnxNode& n, Term x);

void activate(OnnxNode& n, Activation activation, Wire input) {
  n.set(map({input}, [&](Terms x) { return activation(n, x[0]); }));
}

template <Activation kActivation>
void activation(OnnxNode& n) {
  activate(n, kActivation, n.input(0));
}

Term clamp01(Term x) { return minimum(maximum(x, 0), 1); }
Term exponential_tail(Term x, double alpha) { return select(x < 0, (call(Fn::kExp, x) - 1) * alpha, x); }

Term relu(const OnnxNode& /*n*/, Term x) { return maximum(x, 0); }
Term leaky_relu(const OnnxNode& n, Term x) { return select(x < 0, x * n.real("alpha", 0.01F), x); }
Term thresholded_relu(const OnnxNode& n, Term x) { return select(n.real("alpha", 1) < x, x, x.constant(0)); }
Term elu(const OnnxNode& n, Term x) { return exponential_tail(x, n.real("alpha", 1)); }
Term hard_sigmoid(const OnnxNode& n, Term x) { return clamp01(x * n.real("alpha", 0.2F) + n.real("beta", 0.5F)); }
Term hard_swish(const OnnxNode& /*n*/, Term x) { return x * clamp01(x * (1.0F / 6) + 0.5); }
Term softsign(const OnnxNode& /*n*/, Term x) { return x / (call(Fn::kAbs, x) + 1); }
Term mish(const OnnxNode& /*n*/, Term x) { return x * call(Fn::kTanh, call(Fn::kSoftplus, x)); }
Term swish(const OnnxNode& n, Term x) { return x * call(Fn::kSigmoid, x * n.real("alpha", 1)); }
Term quick_gelu(const OnnxNode& n, Term x) { return x * call(Fn::kSigmoid, x * n.real("alpha", 1.702F)); }

Term selu(const OnnxNode& n, Term x) {
  return exponential_tail(x, n.real("alpha", kSeluAlpha)) * n.real("gamma", kSeluGamma);
}

Term celu(const OnnxNode& n, Term x) {
  const double alpha = n.real("alpha", 1);
  return maximum(x, 0) + minimum((call(Fn::kExp, x / alpha) - 1) * alpha, 0);
}

Term shrink(const OnnxNode& n, Term input) {
  const Term x = is_float(input.dtype()) ? input : cast(input, DType::kFloat64);
  const double bound = n.real("lambd", 0.5F);
  const double bias = n.real("bias", 0);
  return cast(select(x < -bound, x + bias, select(bound < x, x - bias, x.constant(0))), input.dtype());
}

Term exact_gelu(const OnnxNode& /*n*/, Term x) { return x * 0.5 * (call(Fn::kErf, x * (1 / std::numbers::sqrt2)) + 1); }

Term tanh_gelu(const OnnxNode& /*n*/, Term x) {
  return x * 0.5 * (call(Fn::kTanh, (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)) + 1);
}

Term gelu(const OnnxNode& n, Term x) {
  return n.choice("approximate", {"none", "tanh"}) == 0 ? exact_gelu(n, x) : tanh_gelu(n, x);
}

template <Activation kActivation>
void after_bias(OnnxNode& n) {
  activate(n, kActivation, n.has_input(1) ? n.input(0) + n.input(1) : n.input(0));
}

// The activation that ONNX Runtime's optimiser has moved into a Conv or a Gemm. FusedConv lists its parameters, and
// FusedGemm names them.
Term named_activation(const OnnxNode& n, Term x) {
  const std::vector<float> listed = n.reals("activation_params");
  const auto parameter = [&](size_t index, std::string_view name, float fallback) {
    return index < listed.size() ? listed[index] : n.real(name, fallback);
  };
  const auto alpha = [&](float fallback) { return parameter(0, "activation_alpha", fallback); };
  const auto beta = [&](float fallback) { return parameter(1, "activation_beta", fallback); };
  const std::string name = n.text("activation", "");
  if (name.empty()) return x;
  if (name == "Relu") return relu(n, x);
  if (name == "LeakyRelu") return select(x < 0, x * alpha(0.01F), x);
  if (name == "ThresholdedRelu") return select(alpha(1) < x, x, x.constant(0));
  if (name == "Clip") return minimum(maximum(x, alpha(-INFINITY)), beta(INFINITY));
  if (name == "Elu") return exponential_tail(x, alpha(1));
  if (name == "Selu") return exponential_tail(x, alpha(kSeluAlpha)) * n.real("activation_gamma", kSeluGamma);
  if (name == "HardSigmoid") return clamp01(x * alpha(0.2F) + beta(0.5F));
  if (name == "HardSwish") return hard_swish(n, x);
  if (name == "Softsign") return softsign(n, x);
  if (name == "Softplus") return call(Fn::kSoftplus, x);
  if (name == "Sigmoid") return call(Fn::kSigmoid, x);
  if (name == "Tanh") return call(Fn::kTanh, x);
  fail("the activation \"{}\" is not supported: use the model as it was before optimisation", name);
}

void fused_conv(OnnxNode& n) {
  const Wire y = convolve(n, n.input(0), n.input(1), n.optional_input(2));
  activate(n, named_activation, n.has_input(3) ? y + n.input(3) : y);
}

void fused_gemm(OnnxNode& n) {
  rule_for({.op_type = "Gemm"}).lower(n);
  activate(n, named_activation, n.output(0));
}

void prelu(OnnxNode& n) {
  const Wire input = n.input(0);
  Wire slope = n.input(1);
  // Before opset 7, a vector holds a slope for each channel.
  if (n.opset() < 7 && slope.rank() == 1 && input.rank() > 1) slope = slope.along(1, input.rank());
  n.set(map({input, slope}, [](Terms x) { return select(x[0] < 0, x[0] * x[1], x[0]); }));
}

template <bool kLog>
void softmax(OnnxNode& n) {
  const Wire x = n.input(0);
  if (n.opset() >= 13) return n.set(x.softmax(n.integer("axis", -1), kLog));
  // Before opset 13, everything from `axis` onwards counts as one row.
  const int axis = x.axis(n.integer("axis", 1));
  n.set(axis == x.rank() - 1 ? x.softmax(axis, kLog) : x.flatten(axis).softmax(1, kLog).reshape(x.shape()));
}

void dropout(OnnxNode& n) {
  if (n.has_input(2) && n.known_int(2) != 0 && (!n.has_input(1) || n.known_real(1) != 0))
    fail("it is in training mode, which drops elements at random: call model.eval() before the export");
  const Wire x = n.input(0);
  n.set(x);
  if (n.wants(1)) n.set(1, x.filled({}, 1).cast(n.opset() >= 10 ? DType::kBool : x.dtype()).broadcast(x.shape()));
}

}  // namespace

Operators activation_operators() {
  return {
      {"Relu", {activation<relu>}},
      {"LeakyRelu", {activation<leaky_relu>}},
      {"ThresholdedRelu", {activation<thresholded_relu>}},
      {"Elu", {activation<elu>}},
      {"Selu", {activation<selu>}},
      {"Celu", {activation<celu>}},
      {"HardSigmoid", {activation<hard_sigmoid>}},
      {"HardSwish", {activation<hard_swish>}},
      {"Softsign", {activation<softsign>}},
      {"Mish", {activation<mish>}},
      {"Swish", {activation<swish>}},
      {"Shrink", {activation<shrink>}},
      {"Gelu", {activation<gelu>}},
      {"com.microsoft.Gelu", {activation<exact_gelu>}},
      {"com.microsoft.QuickGelu", {activation<quick_gelu>}},
      {"com.microsoft.BiasGelu", {after_bias<exact_gelu>}},
      {"com.microsoft.FastGelu", {after_bias<tanh_gelu>}},
      {"com.microsoft.FusedConv", {fused_conv}},
      {"com.microsoft.FusedGemm", {fused_gemm}},
      {"PRelu", {prelu}},
      {"Softmax", {softmax<false>}},
      {"LogSoftmax", {softmax<true>}},
      {"Dropout", {dropout, inputs_at(1, 2)}, "Not in training mode, unless the ratio is 0."},
  };
}

}  // namespace planish::onnx
