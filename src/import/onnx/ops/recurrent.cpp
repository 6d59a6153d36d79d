// RNN, GRU and LSTM, unrolled: one matrix product for all the inputs, then a product and pointwise ops for each step.
#include <algorithm>

#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

struct Activation {
  std::string name;  // In lower case.
  double alpha = 0;
  double beta = 0;
  double clip = 0;

  Term apply(Term x) const {
    if (clip > 0) x = minimum(maximum(x, -clip), clip);
    if (name == "sigmoid") return call(Fn::kSigmoid, x);
    if (name == "tanh") return call(Fn::kTanh, x);
    if (name == "relu") return maximum(x, 0);
    if (name == "affine") return x * alpha + beta;
    if (name == "leakyrelu") return select(x < 0, x * alpha, x);
    if (name == "thresholdedrelu") return select(x < alpha, x.constant(0), x);
    if (name == "scaledtanh") return call(Fn::kTanh, x * beta) * alpha;
    if (name == "hardsigmoid") return minimum(maximum(x * alpha + beta, 0), 1);
    if (name == "elu") return select(x < 0, (call(Fn::kExp, x) - 1) * alpha, x);
    if (name == "softsign") return x / (call(Fn::kAbs, x) + 1);
    if (name != "softplus") fail("there is no activation \"{}\"", name);
    return call(Fn::kSoftplus, x);
  }
  Wire operator()(Wire x) const {
    return map({x}, [&](Terms t) { return apply(t[0]); });
  }
};

// Those of every direction, in order. Each takes the next alpha and beta only if it has such a parameter.
std::vector<Activation> activations_of(const OnnxNode& n, const std::vector<std::string>& names) {
  static const std::map<std::string, std::vector<double>> defaults = {
      {"affine", {1, 0}},     {"leakyrelu", {0.01F}},       {"thresholdedrelu", {1}},
      {"scaledtanh", {1, 1}}, {"hardsigmoid", {0.2F, 0.5}}, {"elu", {1}}};
  const std::vector<float> given[] = {n.reals("activation_alpha"), n.reals("activation_beta")};
  size_t used[] = {0, 0};
  const std::vector<std::string> listed = n.texts("activations");
  if (!listed.empty() && listed.size() < names.size()) fail("it needs {} activations", names.size());
  std::vector<Activation> activations;
  for (std::string name : listed.empty() ? names : listed) {
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
    std::vector<double> parameters = defaults.contains(name) ? defaults.at(name) : std::vector<double>();
    for (size_t i = 0; i < parameters.size(); ++i)
      if (used[i] < given[i].size()) parameters[i] = given[i][used[i]++];
    parameters.resize(2);
    activations.push_back({name, parameters[0], parameters[1], n.real("clip", 0)});
  }
  return activations;
}

// What one direction uses at every step.
struct Direction {
  const OnnxNode& node;
  int64_t hidden;
  Wire weights;  // Recurrent: [hidden, gates * hidden].
  Wire bias;     // Recurrent.
  std::optional<Wire> peepholes;
  const Activation* activations;

  Wire gate(Wire x, int64_t first, int64_t count = 1) const { return x.slice(-1, first * hidden, count * hidden); }
  Wire recur(Wire h) const { return matmul(h, weights, bias); }
};

// From the projected input [B, gates * hidden] and the state to the next state, whose first part is the output.
using Step = Wires (*)(const Direction& d, Wire x, const Wires& state);

Wires rnn_step(const Direction& d, Wire x, const Wires& state) { return {d.activations[0](x + d.recur(state[0]))}; }

Wires gru_step(const Direction& d, Wire x, const Wires& state) {
  const auto recur = [&](Wire h, int64_t first, int64_t count) {
    return matmul(h, d.gate(d.weights, first, count), d.gate(d.bias, first, count));
  };
  const bool linear_first = d.node.flag("linear_before_reset");
  const Wire h = recur(state[0], 0, linear_first ? 3 : 2);
  const Wire update = d.activations[0](d.gate(x, 0) + d.gate(h, 0));
  const Wire reset = d.activations[0](d.gate(x, 1) + d.gate(h, 1));
  const Wire fresh =
      d.activations[1](d.gate(x, 2) + (linear_first ? reset * d.gate(h, 2) : recur(reset * state[0], 2, 1)));
  return {map({update, fresh, state[0]}, [](Terms t) { return (1 - t[0]) * t[1] + t[0] * t[2]; })};
}

Wires lstm_step(const Direction& d, Wire x, const Wires& state) {
  enum { kInput, kOutput, kForget, kCell };
  const Wire gates = x + d.recur(state[0]);
  const auto gate = [&](int index, Wire cell) {
    return d.activations[0](d.peepholes ? d.gate(gates, index) + d.gate(*d.peepholes, index) * cell
                                        : d.gate(gates, index));
  };
  const Wire input = gate(kInput, state[1]);
  const Wire forget = d.node.flag("input_forget") ? input * -1 + 1 : gate(kForget, state[1]);
  const Wire cell = forget * state[1] + input * d.activations[1](d.gate(gates, kCell));
  Activation squash = d.activations[2];
  squash.clip = 0;  // Only the gates are clipped.
  return {gate(kOutput, cell) * squash(cell), cell};
}

void unroll(OnnxNode& n, Step step, int64_t gates, int state_count, std::vector<std::string> activation_names) {
  enum { kForward, kReverse, kBoth };
  const int order = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = order == kBoth ? 2 : 1;
  const bool batch_first = n.flag("layout");
  const auto swapped = [&](Wire x) { return batch_first ? x.move_axis(0, 1) : x; };
  const Wire x = swapped(n.input(0).of_rank(3, "the input"));
  const auto [steps, batch, hidden] = std::array{unrolled(x.extent(0)), x.extent(1), n.input(2).extent(-1)};
  const Wire w = n.input(1).of_shape({directions, gates * hidden, x.extent(2)}, "W");
  const Wire r = n.input(2).of_shape({directions, gates * hidden, hidden}, "R");
  const Shape biases = {directions, 2 * gates * hidden};
  const Wire b = n.has_input(3) ? n.input(3).of_shape(biases, "B") : x.filled(biases, 0);
  const size_t per_direction = activation_names.size();
  for (size_t i = 0; order == kBoth && i < per_direction; ++i) activation_names.push_back(activation_names[i]);
  const std::vector<Activation> activations = activations_of(n, activation_names);

  std::vector<Wires> results(1 + state_count);  // Y and each final state, by direction.
  for (int64_t way = 0; way < directions; ++way) {
    const Wire bias = b.pick(0, way).reshape({2, gates * hidden});
    const Direction direction{n,
                              hidden,
                              r.pick(0, way).move_axis(0, 1),
                              bias.pick(0, 1),
                              n.has_input(7) ? std::optional(n.input(7).pick(0, way)) : std::nullopt,
                              &activations[way * per_direction]};
    const Wire projected =
        matmul(x.flatten(2), w.pick(0, way).move_axis(0, 1), bias.pick(0, 0)).reshape({steps, batch, gates * hidden});
    Wires state(state_count, x.filled({batch, hidden}, 0));
    for (int i = 0; i < state_count; ++i)
      if (n.has_input(5 + i))
        state[i] = swapped(n.input(5 + i)).of_shape({directions, batch, hidden}, "an initial state").pick(0, way);

    Wires outputs(steps, state[0]);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t t = order == kReverse || way == 1 ? steps - 1 - i : i;
      Wires next = step(direction, projected.pick(0, t), state);
      outputs[t] = next[0];
      if (n.has_input(4)) {  // Past the end of its sequence, a row keeps its state and gives zeros.
        const Wire lengths = n.input(4).of_shape({batch}, "sequence_lens").cast(DType::kInt64);
        const Wire running = n.varying_index(t) < lengths.unsqueeze(1);
        outputs[t] = select(running, next[0], x.filled({}, 0));
        for (int part = 0; part < state_count; ++part) next[part] = select(running, next[part], state[part]);
      }
      state = next;
    }
    results[0].push_back(steps > 0 ? stack(outputs, 0) : x.filled({0, batch, hidden}, 0));
    for (int i = 0; i < state_count; ++i) results[1 + i].push_back(state[i]);
  }
  n.set(0, stack(results[0], 1).move_axis(2, batch_first ? 0 : 2));
  for (int i = 1; i <= state_count; ++i) n.set(i, swapped(stack(results[i], 0)));
}

void rnn(OnnxNode& n) { unroll(n, rnn_step, 1, 1, {"tanh"}); }
void gru(OnnxNode& n) { unroll(n, gru_step, 3, 1, {"sigmoid", "tanh"}); }
void lstm(OnnxNode& n) { unroll(n, lstm_step, 4, 2, {"sigmoid", "tanh", "tanh"}); }

}  // namespace

Operators recurrent_operators() {
  return {
      {"RNN", {rnn}},
      {"GRU", {gru}},
      {"LSTM", {lstm}},
  };
}

}  // namespace planish::onnx
