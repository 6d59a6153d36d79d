// Every buffer of a plan has a shadow on the host, with the same layout but wide elements, which the references fill.
#include "accuracy/trace.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "ir/ops/conv.h"

namespace planish::accuracy {
namespace {

using Cause = Finding::Cause;

DType widened(DType dtype) { return computes_as_float32(dtype) ? DType::kFloat32 : dtype; }

Tensor picked(const Tensor& source, const Layout& layout) {
  Tensor dense({source.dtype(), layout.shape});
  copy_strided(source.data(), layout, dense.data(), Layout::dense(layout.shape), size_of(source.dtype()));
  return dense;
}

class TwinMemory {
 public:
  TwinMemory(Target& target, const Plan& plan, std::span<const Tracer::Twin> inputs)
      : plan_(plan), queue_(target.make_queue()) {
    const Schedule& schedule = plan.schedule;
    for (const std::vector<TensorType>* types : {&schedule.inputs, &schedule.outputs})
      for (const TensorType& type : *types)
        add_buffer(memory_.emplace_back(target.allocate(type.bytes())).get(), type.count());
    std::byte* workspace = memory_.emplace_back(target.allocate(plan.workspace_bytes)).get();
    for (const int64_t offset : schedule.arena_offsets) add_buffer(workspace + offset, 0);
    for (const Step& step : schedule.steps) {
      for (const Operand& output : step.outputs) {
        Shadow& shadow = shadows_[output.buffer];
        shadow.count = std::max(shadow.count, output.layout.end());
      }
      for (const Operand& input : step.inputs)
        if (input.buffer >= schedule.boundary_buffers()) shadows_[input.buffer].last_reader = &step;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].found.count() > 0) queue_->upload(buffers_[i], inputs[i].found.data(), inputs[i].found.bytes());
      shadows_[i].elements = inputs[i].expected.cast(widened(inputs[i].expected.dtype()));
    }
  }

  void run(const PreparedStep& prepared) {
    std::vector<std::byte*> addresses;
    prepared.run(*queue_, buffers_, memory_.back().get() + plan_.schedule.arena_bytes, addresses);
    queue_->synchronize();
  }

  Tensor found(const Operand& operand) const {
    const Tensor span({operand.dtype, {operand.layout.end()}});
    if (span.count() > 0) queue_->download(span.data(), buffers_[operand.buffer], span.bytes());
    return picked(span, operand.layout);
  }

  Tensor expected(const Operand& operand) const {
    if (operand.layout.count() == 0) return Tensor({operand.dtype, operand.shape()});
    return picked(shadows_[operand.buffer].elements, operand.layout);
  }

  // Runs the step's reference on the shadows.
  std::vector<Tensor> follow(const Step& step) {
    std::vector<Tensor> inputs;
    for (const Operand& input : step.inputs)
      inputs.push_back(
          (input.constant ? picked(input.constant->tensor(), input.layout) : expected(input)).cast(input.logical));
    std::vector<Tensor> results = step.op.evaluate(inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const Operand& output = step.outputs[i];
      Shadow& shadow = shadows_[output.buffer];
      const DType dtype = widened(output.dtype);
      if (!shadow.elements.data()) shadow.elements = Tensor({dtype, {shadow.count}});
      copy_strided(results[i].cast(dtype).data(), Layout::dense(output.shape()), shadow.elements.data(), output.layout,
                   size_of(dtype));
    }
    for (const Operand& input : step.inputs)
      if (!input.constant && shadows_[input.buffer].last_reader == &step) shadows_[input.buffer].elements = {};
    return results;
  }

 private:
  struct Shadow {
    int64_t count = 0;
    const Step* last_reader = nullptr;
    Tensor elements;
  };

  void add_buffer(std::byte* address, int64_t count) {
    buffers_.push_back(address);
    shadows_.push_back({count});
  }

  const Plan& plan_;
  const std::unique_ptr<Queue> queue_;
  std::vector<Memory> memory_;  // The workspace is last.
  std::vector<std::byte*> buffers_;
  std::vector<Shadow> shadows_;
};

// Two right sums may fall on either side of float16's end.
Tensor saturated(const Tensor& tensor) {
  constexpr double kLargest = 65504;
  if (tensor.dtype() != DType::kFloat16) return tensor;
  std::vector<double> values = tensor.doubles();
  for (double& value : values) value = std::clamp(value, -kLargest, kLargest);
  return Tensor::from_doubles(tensor.type(), values);
}

bool has_own_float16(const Step& step) {
  const auto is_half = [](const Operand& operand) { return operand.logical == DType::kFloat16; };
  return std::ranges::any_of(step.inputs, is_half) || std::ranges::any_of(step.outputs, is_half);
}

// A kernel keeps a fused layer's values in float32, so it may rightly get past an overflow of the reference.
Tensor without_overflows(const Tensor& expected, const Tensor& found) {
  if (!is_float(expected.dtype())) return expected;
  std::vector<double> values = expected.doubles();
  const std::vector<double> own = found.doubles();
  for (size_t i = 0; i < values.size(); ++i)
    if (!std::isfinite(values[i]) && std::isfinite(own[i])) values[i] = own[i];
  return Tensor::from_doubles(expected.type(), values);
}

bool quantizes(const Step& step) { return step.op.as<Conv>() && is_byte(step.outputs[0].dtype); }

// A result near a tie may fall to either side.
Tensor without_ties(const Tensor& found, const Tensor& expected) {
  std::vector<int64_t> values = found.integers();
  const std::vector<int64_t> wanted = expected.integers();
  for (size_t i = 0; i < values.size(); ++i)
    if (std::abs(values[i] - wanted[i]) == 1) values[i] = wanted[i];
  return Tensor::from_integers(found.type(), values);
}

// Bytes that stand for real numbers are compared as those: the share that differs would say little.
Tensor as_compared(const Tensor& tensor, const Plan& plan) {
  const auto has_integers = [](const Step& step) { return step.op.as<Conv>() && is_byte(step.inputs[0].dtype); };
  return is_byte(tensor.dtype()) && std::ranges::any_of(plan.schedule.steps, has_integers)
             ? tensor.cast(DType::kFloat32)
             : tensor;
}

// How far the step's results are from the reference's for the engine's own inputs, with weights and results rounded as
// the engine stores them. A step never overwrites its inputs.
Deviation own_deviation(const TwinMemory& memory, const Step& step) {
  std::vector<Tensor> inputs;
  for (const Operand& input : step.inputs) {
    const bool filters = step.op.as<Conv>() && inputs.size() == 1 && computes_as_float32(input.logical);
    const Tensor stored = input.constant ? picked(input.constant->tensor(), input.layout) : memory.found(input);
    inputs.push_back(stored.cast(filters ? activation_type(step.precision) : input.dtype).cast(input.logical));
  }
  const std::vector<Tensor> results = step.op.evaluate(inputs);
  Deviation worst;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor found = saturated(memory.found(step.outputs[i]));
    const Tensor stored = results[i].cast(step.outputs[i].dtype);
    const Tensor expected = saturated(has_own_float16(step) ? without_overflows(stored, found) : stored);
    worst.keep_worst(deviation_of(quantizes(step) ? without_ties(found, expected) : found, expected));
  }
  return worst;
}

// For a layer that computes what its reference would.
Cause cause_of(const Deviation& deviation) {
  return deviation.not_finite > 0 ? Cause::kOverflow : deviation.nans > 0 ? Cause::kModel : Cause::kRounding;
}

}  // namespace

bool Tracer::done() const {
  return !findings_.empty() && (!options_.every_tactic || findings_.back().cause == Cause::kTactic);
}

std::vector<Tracer::Twin> Tracer::run(const Plan& plan, std::span<const Twin> inputs) {
  TwinMemory memory(target_, plan, inputs);
  for (const PreparedStep& prepared : plan.steps) {
    if (done()) return {};
    progress("comparing layers", &prepared - plan.steps.data(), plan.steps.size());
    const Step& step = prepared.step();
    memory.run(prepared);
    const std::vector<Tensor> expected = memory.follow(step);
    Deviation deviation;
    for (size_t i = 0; i < expected.size(); ++i)
      deviation.keep_worst(
          deviation_of(as_compared(memory.found(step.outputs[i]), plan), as_compared(expected[i], plan)));

    const bool is_first = findings_.empty() && !deviation.within(options_.tolerance);
    if (!is_first && !options_.every_tactic) continue;
    if (const Deviation own = own_deviation(memory, step);
        own.error > options_.tactic_tolerance && !prepared.on_host()) {
      findings_.push_back({Cause::kTactic, describe(prepared), own});
    } else if (is_first) {
      const bool is_narrow = deviation.only_finite > 0 && deviation.not_finite == 0 && has_own_float16(step);
      findings_.push_back({is_narrow ? Cause::kNarrowModel : cause_of(deviation), describe(prepared), deviation});
    }
  }
  std::vector<Twin> outputs;
  for (const TensorType& type : plan.schedule.outputs) {
    const Operand whole = {type.dtype, type.dtype, Layout::dense(type.shape),
                           static_cast<int>(inputs.size() + outputs.size())};
    outputs.push_back({memory.found(whole), memory.expected(whole).cast(type.dtype)});
  }
  return outputs;
}

std::vector<Tracer::Twin> Tracer::interpret(const Segment& segment, std::span<const Twin> inputs) {
  std::vector<Tensor> found;
  std::vector<Tensor> expected;
  for (const Twin& input : inputs) {
    found.push_back(input.found);
    expected.push_back(input.expected);
  }
  found = planish::interpret(segment.stage.graph, found);
  expected = planish::interpret(segment.stage.graph, expected);
  std::vector<Twin> outputs;
  Deviation deviation;
  for (size_t i = 0; i < found.size(); ++i) {
    outputs.push_back({found[i], expected[i]});
    deviation.keep_worst(deviation_of(found[i], expected[i]));
  }
  if (findings_.empty() && !deviation.within(options_.tolerance))
    findings_.push_back({cause_of(deviation), describe(segment), deviation});
  return outputs;
}

void Tracer::run(Segments& segments, Tensors inputs) {
  std::vector<Twin> slots;
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) {
    slots.push_back({input, input});
    types.push_back(input.type());
  }
  for (std::shared_ptr<const Segment> segment = segments.first(types);;) {
    std::vector<Twin> given;
    for (const int slot : segment->stage.input_slots) given.push_back(slots.at(slot));
    for (Twin& result : segment->plan ? run(*segment->plan, given) : interpret(*segment, given))
      slots.push_back(std::move(result));
    if (done() || segment->stage.last()) return;
    std::vector<Tensor> answers;
    for (const int slot : segment->stage.questions) answers.push_back(slots.at(slot).found);
    segment = segments.after(*segment, answers);
  }
}

}  // namespace planish::accuracy
