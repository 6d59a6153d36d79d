// Control flow ends at import: If becomes its live branch, and loops are unrolled.
#include <algorithm>

#include "import/onnx/onnx_node.h"
#include "import/onnx/registry.h"

namespace planish::onnx {
namespace {

using Vars = std::vector<Var>;

Vars part(const Vars& vars, size_t begin, size_t end) {
  return {vars.begin() + static_cast<ptrdiff_t>(begin), vars.begin() + static_cast<ptrdiff_t>(end)};
}

void append(Vars& vars, const Vars& more) { vars.insert(vars.end(), more.begin(), more.end()); }

// The node's outputs, with those it leaves out at the end.
Vars outputs_up_to(const OnnxNode& n, size_t count) {
  if (n.output_count() > count) fail("it has {} outputs, but its subgraph gives {}", n.output_count(), count);
  Vars outputs = n.output_vars();
  outputs.resize(count, kAbsent);
  return outputs;
}

void branch(OnnxNode& n) {
  const Vars results = n.expand(n.subgraph(n.known_int(0) != 0 ? "then_branch" : "else_branch"), {});
  const Vars outputs = outputs_up_to(n, results.size());
  for (size_t i = 0; i < results.size(); ++i) n.forward(results[i], outputs[i]);
}

// Stacks what each trip gave. With no trips, only the body's declaration tells the type.
void stack_trips(OnnxNode& n, Vars trips, int64_t axis, const ValueInfo& declared, Var output) {
  if (output == kAbsent) return;
  if (trips.empty()) {
    Shape shape;
    for (const Dimension& dimension : declared.shape.value_or(std::vector<Dimension>()))
      shape.push_back(std::max<int64_t>(dimension.extent, 0));
    const Wire empty = n.table(Tensor::zeros({declared.dtype.value_or(DType::kFloat32), joined({0}, shape)}));
    return n.forward(n.hold(empty.move_axis(0, axis)), output);
  }
  trips.insert(trips.begin(), n.hold(n.index(axis)));
  const auto join = [](OnnxNode& rest) {
    const Wires all = rest.inputs();
    rest.set(stack({all.begin() + 1, all.end()}, rest.known_int(0)));
  };
  n.defer({join}, std::move(trips), {output});
}

// Between trips, a loop is a task with these inputs. Only the first three hold it up, so trips that do not depend on
// one another's questions share a stage. After the carried values come the scan outputs, trip by trip.
enum LoopInput { kTrip, kTripLimit, kCondition, kCarried };

void next_trip(OnnxNode& n);
constexpr Rule kNextTrip = {next_trip, inputs_at(kTripLimit, kCondition), kCarried};

void finish_loop(OnnxNode& n, const Graph& body, const Vars& state) {
  const size_t carried = body.inputs.size() - 2;
  const size_t scans = body.outputs.size() - 1 - carried;
  const Vars outputs = outputs_up_to(n, carried + scans);
  for (size_t i = 0; i < carried; ++i) n.forward(state[kCarried + i], outputs[i]);
  for (size_t i = carried; i < outputs.size(); ++i) {
    Vars trips;
    for (size_t at = kCarried + i; at < state.size(); at += scans) trips.push_back(state[at]);
    stack_trips(n, std::move(trips), 0, body.outputs[1 + i], outputs[i]);
  }
}

void next_trip(OnnxNode& n) {
  const Graph& body = n.subgraph("body");
  Vars state = n.input_vars();
  const int64_t trip = n.known_int(kTrip);
  const int64_t limit = n.has_input(kTripLimit) ? n.known_int(kTripLimit) : INT64_MAX;
  if (trip >= limit || (n.has_input(kCondition) && n.known_int(kCondition) == 0)) return finish_loop(n, body, state);

  const size_t carried = body.inputs.size() - 2;
  Vars inputs = {state[kTrip], n.has_input(kCondition) ? state[kCondition] : n.hold(n.index(1).cast(DType::kBool))};
  append(inputs, part(state, kCarried, kCarried + carried));
  const Vars results = n.expand(body, inputs);
  state[kTrip] = n.hold(n.varying_index(unrolled(trip + 1)));
  if (n.has_input(kCondition)) state[kCondition] = results[0];
  std::copy_n(results.begin() + 1, carried, state.begin() + kCarried);
  append(state, part(results, 1 + carried, results.size()));
  if (trip + 1 == limit) return finish_loop(n, body, state);  // Without asking for the condition.
  n.defer(kNextTrip, std::move(state), n.output_vars());
}

void loop(OnnxNode& n) {
  Vars state = {n.hold(n.varying_index(0))};
  append(state, n.input_vars());
  state.resize(std::max<size_t>(state.size(), kCarried), kAbsent);
  for (int i = 2; i < n.input_count(); ++i) n.input_var(i);
  const Graph& body = n.subgraph("body");
  const size_t carried = state.size() - kCarried;
  if (body.inputs.size() != 2 + carried || body.outputs.size() < 1 + carried)
    fail("it carries {} values, but its body has {} inputs and {} outputs", carried, body.inputs.size(),
         body.outputs.size());
  n.defer(kNextTrip, std::move(state), n.output_vars());
}

int64_t entry(const OnnxNode& n, std::string_view attribute, size_t index) {
  const Shape list = n.ints(attribute, Shape());
  return index < list.size() ? list[index] : 0;
}

// `inputs` holds the states, then the tensors to scan.
void unroll_scan(OnnxNode& n, const Wires& inputs, const Vars& outputs) {
  const Graph& body = n.subgraph("body");
  const int64_t scanned = n.integer("num_scan_inputs");
  if (scanned < 1 || scanned > inputs.size() || body.outputs.size() < inputs.size() - scanned)
    fail("num_scan_inputs, {}, does not suit its inputs and its body", scanned);
  const size_t states = inputs.size() - scanned;
  const int64_t trips = unrolled(inputs[states].extent(entry(n, "scan_input_axes", 0)));

  Vars state;
  for (size_t i = 0; i < states; ++i) state.push_back(n.hold(inputs[i]));
  std::vector<Vars> scans(body.outputs.size() - states);
  for (int64_t trip = 0; trip < trips; ++trip) {
    for (size_t i = 0; i < scanned; ++i) {
      const int64_t axis = entry(n, "scan_input_axes", i);
      const bool backwards = entry(n, n.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
      if (inputs[states + i].extent(axis) != trips) fail("the tensors that it scans differ in length");
      state.push_back(n.hold(inputs[states + i].pick(axis, backwards ? trips - 1 - trip : trip)));
    }
    state = n.expand(body, state);
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(state[states + i]);
    state.resize(states);
  }
  for (size_t i = 0; i < states; ++i) n.forward(state[i], outputs[i]);
  for (size_t i = 0; i < scans.size(); ++i) {
    if (entry(n, "scan_output_directions", i) != 0) std::reverse(scans[i].begin(), scans[i].end());
    stack_trips(n, scans[i], entry(n, "scan_output_axes", i), body.outputs[states + i], outputs[states + i]);
  }
}

void scan(OnnxNode& n) {
  const Graph& body = n.subgraph("body");
  const Vars outputs = outputs_up_to(n, body.outputs.size());
  if (n.opset() >= 9) return unroll_scan(n, n.inputs(), outputs);

  // In opset 8, everything has a batch axis first.
  if (n.has_input(0)) fail("sequence_lens is not supported: export the model with opset 9 or later");
  std::vector<Vars> batches(outputs.size());
  for (int64_t batch = 0; batch < unrolled(n.input(1).extent(0)); ++batch) {
    Wires inputs;
    for (int i = 1; i < n.input_count(); ++i) inputs.push_back(n.input(i).pick(0, batch));
    Vars results;
    for (Vars& each : batches) results.push_back(each.emplace_back(n.pending()));
    unroll_scan(n, inputs, results);
  }
  for (size_t i = 0; i < outputs.size(); ++i) stack_trips(n, batches[i], 0, body.outputs[i], outputs[i]);
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", {branch, inputs_at(0)}},
      {"Loop", {.lower = loop, .awaited = 0}},
      {"Scan", {scan}, "In opset 8, without sequence_lens."},
  };
}

}  // namespace planish::onnx
