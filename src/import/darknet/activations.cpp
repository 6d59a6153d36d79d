// The values of `activation`, Darknet's and DeepStream-Yolo's.
#include "import/darknet/sections.h"

namespace planish::darknet {
namespace {

Name clip(Builder& b, const Name& x, double low, double high) { return b.add("Clip", {x, b.real(low), b.real(high)}); }
Name leaky(Builder& b, const Name& x) { return b.add("LeakyRelu", {x}, {{"alpha", 0.1F}}); }
Name logistic(Builder& b, const Name& x) { return b.add("Sigmoid", {x}); }
Name swish(Builder& b, const Name& x) { return b.add("Mul", {x, logistic(b, x)}); }

Name hard_sigmoid(Builder& b, const Name& x, float slope, float offset) {
  return b.add("HardSigmoid", {x}, {{"alpha", slope}, {"beta", offset}});
}

// A line of slope `inner` from `low` to `high`, which goes on with slope `outer`.
Name bent(Builder& b, const Name& x, double low, double high, double inner, double outer, double offset) {
  return b.add("Add", {b.affine(clip(b, x, low, high), inner - outer, offset), b.affine(x, outer)});
}

// Flat from each even number to the next odd one.
Name stair(Builder& b, const Name& x) {
  const Name step = b.add("Floor", {b.affine(x, 0.5)});
  return b.add("Max", {step, b.affine(b.add("Sub", {x, step}), 1, -1)});
}

Name over_sum(Builder& b, const Name& x, int64_t axis) {
  return b.add("Div", {x, b.affine(b.add("ReduceSum", {x, b.integers({axis})}), 1, 1e-4)});
}

constexpr std::pair<std::string_view, Name (*)(Builder&, const Name&)> kActivations[] = {
    {"linear", [](Builder&, const Name& x) { return x; }},
    {"leaky", leaky},
    {"revleaky", leaky},
    {"logistic", logistic},
    {"sigmoid", logistic},
    {"swish", swish},
    {"silu", swish},
    {"mish", [](Builder& b, const Name& x) { return b.add("Mish", {x}); }},
    {"relu", [](Builder& b, const Name& x) { return b.add("Relu", {x}); }},
    {"relu6", [](Builder& b, const Name& x) { return clip(b, x, 0, 6); }},
    {"relie",
     [](Builder& b, const Name& x) {
       return b.add("LeakyRelu", {x}, {{"alpha", 0.01F}});
     }},
    {"tanh", [](Builder& b, const Name& x) { return b.add("Tanh", {x}); }},
    {"elu", [](Builder& b, const Name& x) { return b.add("Elu", {x}); }},
    {"selu",
     [](Builder& b, const Name& x) {
       return b.add("Selu", {x}, {{"alpha", 1.6732F}, {"gamma", 1.0507F}});
     }},
    {"gelu",
     [](Builder& b, const Name& x) {
       return b.add("Gelu", {x}, {{"approximate", std::string("tanh")}});
     }},
    {"softplus", [](Builder& b, const Name& x) { return b.add("Softplus", {x}); }},
    {"hardsigmoid", [](Builder& b, const Name& x) { return hard_sigmoid(b, x, 1.0F / 6, 0.5F); }},
    {"hardswish", [](Builder& b, const Name& x) { return b.add("HardSwish", {x}); }},
    {"hard_mish",
     [](Builder& b, const Name& x) {
       return b.add("Mul", {x, hard_sigmoid(b, x, 0.5F, 1)});
     }},
    {"loggy", [](Builder& b, const Name& x) { return b.affine(logistic(b, x), 2, -1); }},
    {"ramp",
     [](Builder& b, const Name& x) {
       return b.add("Add", {b.add("Relu", {x}), b.affine(x, 0.1)});
     }},
    {"hardtan", [](Builder& b, const Name& x) { return clip(b, x, -1, 1); }},
    {"lhtan", [](Builder& b, const Name& x) { return bent(b, x, 0, 1, 1, 0.001, 0); }},
    {"plse", [](Builder& b, const Name& x) { return bent(b, x, -4, 4, 0.125, 0.01, 0.5); }},
    {"stair", stair},
    {"normalize_channels", [](Builder& b, const Name& x) { return normalize(b, x, 1, false); }},
    {"normalize_channels_softmax", [](Builder& b, const Name& x) { return over_sum(b, b.add("Exp", {x}), 1); }},
    {"normalize_channels_softmax_maxval", [](Builder& b, const Name& x) { return normalize(b, x, 1, true); }},
};

}  // namespace

Name activate(Builder& b, const Options& options, const Name& x, std::string_view fallback) {
  const std::string wanted = options.text("activation", fallback);
  std::string known;
  for (const auto& [name, apply] : kActivations) {
    known += fmt::format(" {}", name);
    if (name != wanted) continue;
    b.describe(name);
    return apply(b, x);
  }
  fail("activation={:.80} is unknown. Darknet takes relu for a name that it lacks; write that, or one of:{}", wanted,
       known);
}

Name normalize(Builder& b, const Name& x, int64_t axis, bool softmax) {
  if (!softmax) return over_sum(b, b.add("Relu", {x}), axis);
  return over_sum(b, b.add("Exp", {b.add("Sub", {x, b.add("ReduceMax", {x, b.integers({axis})})})}), axis);
}

}  // namespace planish::darknet
