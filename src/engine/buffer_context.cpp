#include "engine/buffer_context.h"

#include <algorithm>
#include <cstring>

namespace planish {
namespace {

bool overlap(const CallerBuffer& a, const CallerBuffer& b) {
  const auto start = [](const CallerBuffer& buffer) { return reinterpret_cast<intptr_t>(buffer.address); };
  return start(a) < start(b) + b.bytes && start(b) < start(a) + a.bytes;
}

// The extent of an input's axis that the model gives this name, or -1.
int64_t extent_named(const std::string& symbol, const onnx::Graph& graph, std::span<const TensorType> inputs) {
  for (size_t i = 0; i < inputs.size() && !symbol.empty(); ++i)
    if (const auto& axes = graph.inputs[i].shape)
      for (size_t axis = 0; axis < axes->size(); ++axis)
        if ((*axes)[axis].symbol == symbol) return inputs[i].shape[axis];
  return -1;
}

}  // namespace

BufferContext::BufferContext(const Engine& engine)
    : engine_(engine),
      executor_(engine.target()),
      gpu_(dynamic_cast<StreamQueue*>(&executor_.queue())),
      staging_(engine.interface().inputs.size() + engine.interface().outputs.size()),
      boundary_(staging_.size()),
      results_(engine.interface().outputs.size()) {}

BufferContext::~BufferContext() {
  try {
    synchronize();                   // Work in flight uses the memory that is about to be freed.
  } catch (const std::exception&) {  // A device that has failed has none.
  }
}

void BufferContext::set_shapes(std::span<const TensorType> inputs) {
  ran_ = false;
  if (!first_ || !std::ranges::equal(inputs, input_types_)) {
    if (captured_) fail("a CUDA graph was captured from this context at other shapes: use another context for these");
    Segments& segments = engine_.segments_for(inputs);
    first_ = segments.first(inputs);
    segments_ = &segments;
    input_types_.assign(inputs.begin(), inputs.end());
    if (first_->stage.last()) output_types_ = first_->plan->schedule.outputs;
  }
  if (!first_->stage.last()) declare_outputs();
}

void BufferContext::declare_outputs() {
  const onnx::Graph& graph = engine_.blueprint().model->graph;
  output_types_.clear();
  for (const TensorInfo& info : engine_.interface().outputs) {
    const auto& axes = graph.outputs[output_types_.size()].shape;
    Shape& shape = output_types_.emplace_back(TensorType{info.dtype, info.shape}).shape;
    for (size_t axis = 0; axes && axis < std::min(axes->size(), shape.size()); ++axis)
      if (shape[axis] < 0) shape[axis] = extent_named((*axes)[axis].symbol, graph, input_types_);
  }
}

void BufferContext::check(const TensorInfo& tensor, const TensorType& type, const CallerBuffer& buffer) const {
  if (type.count() == 0) return;
  if (!buffer.address) fail("\"{}\" has no address", tensor.name);
  if (buffer.on_gpu && !gpu_)
    fail("\"{}\" is in a GPU's memory, and the engine runs on the CPU: move it, or use the device cuda", tensor.name);
  if (buffer.bytes < type.bytes())
    fail("\"{}\" is {}, which takes {} bytes, and its buffer has {}", tensor.name, to_string(type), type.bytes(),
         buffer.bytes);
}

void BufferContext::check_outputs() const {
  for (size_t i = 0; i < outputs_.size(); ++i)
    if (outputs_[i].address) check(engine_.interface().outputs[i], output_types_[i], outputs_[i]);
}

bool BufferContext::is_usable(const CallerBuffer& buffer) const {
  return buffer.address && is_aligned(buffer.address) && buffer.on_gpu == (gpu_ != nullptr);
}

std::byte* BufferContext::stage(size_t boundary, const TensorType& type) {
  return staging_[boundary].reserve(executor_.target(), executor_.queue(), type.bytes());
}

void BufferContext::copy(const CallerBuffer& target, const CallerBuffer& source, int64_t bytes) {
  if (bytes == 0 || !target.address || target.address == source.address) return;
  if (target.on_gpu && source.on_gpu) return gpu_->copy(target.address, source.address, bytes);
  if (target.on_gpu) return gpu_->upload(target.address, source.address, bytes);
  if (source.on_gpu) return gpu_->download(target.address, source.address, bytes);
  std::memmove(target.address, source.address, bytes);
}

void BufferContext::on_stream(const std::function<void()>& work) { gpu_ ? gpu_->on_stream(stream_, work) : work(); }

void BufferContext::enqueue(std::span<const CallerBuffer> inputs, std::span<const CallerBuffer> outputs,
                            std::optional<void*> stream) {
  PLANISH_ASSERT(first_ && inputs.size() == input_types_.size() && outputs.size() == results_.size());
  for (size_t i = 0; i < inputs.size(); ++i) check(engine_.interface().inputs[i], input_types_[i], inputs[i]);
  inputs_ = inputs;
  outputs_ = outputs;
  stream_ = stream;
  ran_ = false;
  on_stream([this] { run(); });
}

void BufferContext::run() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const CallerBuffer& input = inputs_[i];
    const bool overwritten =
        std::ranges::any_of(outputs_, [&](const CallerBuffer& output) { return overlap(input, output); });
    boundary_[i] = is_usable(input) && !overwritten ? input.address : stage(i, input_types_[i]);
    copy({boundary_[i], 0, gpu_ != nullptr}, input, input_types_[i].bytes());
  }
  first_->stage.last() ? run_plan() : run_segments();
  for (size_t i = 0; i < outputs_.size(); ++i) copy(outputs_[i], results_[i], output_types_[i].bytes());
}

void BufferContext::run_plan() {
  check_outputs();
  for (size_t i = 0, at = inputs_.size(); i < outputs_.size(); ++i, ++at) {
    boundary_[at] = is_usable(outputs_[i]) ? outputs_[i].address : stage(at, output_types_[i]);
    results_[i] = {boundary_[at], 0, gpu_ != nullptr};
  }
  Runner& runner = executor_.bind(first_->plan, boundary_);
  const bool captured = gpu_ && gpu_->is_captured();
  captured ? runner.launch() : runner.enqueue();
  captured_ = captured_ || captured;
  ran_ = true;
}

void BufferContext::run_segments() {
  std::vector<Tensor> inputs;
  for (const TensorType& type : input_types_)
    inputs.emplace_back(type, Memory(Memory(), gpu_ ? nullptr : boundary_[inputs.size()]));
  walk_.run(*segments_, first_, inputs, boundary_);
  for (size_t i = 0; i < results_.size(); ++i) {
    const SegmentWalk::Slot& slot = walk_.output(i);
    output_types_[i] = slot.type;
    results_[i] = {slot.address || !slot.host ? slot.address : slot.host->data(), 0, slot.address && gpu_};
  }
  ran_ = true;
  check_outputs();
}

void BufferContext::copy_output(size_t index, const CallerBuffer& buffer) {
  if (!ran_) fail("there are no outputs: run first, and set no input before copying them");
  check(engine_.interface().outputs[index], output_types_[index], buffer);
  on_stream([&] { copy(buffer, results_[index], output_types_[index].bytes()); });
  if (!stream_) synchronize();
}

}  // namespace planish
