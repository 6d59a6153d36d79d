#include "ir/ops/plugin.h"

#include <algorithm>

namespace planish {

PlanishPluginCall Plugin::Node::call() const {
  return {.size = sizeof(PlanishPluginCall),
          .opset = opset,
          .attribute_count = attributes.size(),
          .attributes = attributes.data(),
          .input_count = inputs.size(),
          .inputs = inputs.data()};
}

std::string Plugin::attributes() const {
  std::string text = node->name + " " + node->description;
  for (const PlanishPluginTensor& input : node->inputs) text += input.dtype == PLANISH_ABSENT ? " -" : " +";
  for (const TensorType& output : node->outputs) text += " " + to_string(output);
  return text;
}

std::vector<TensorType> Plugin::infer(Types /*inputs*/) const { return node->outputs; }

void Plugin::reference(Tensors inputs, Tensors outputs) const {
  const auto addresses = [](Tensors tensors) {
    std::vector<std::byte*> all;
    for (const Tensor& tensor : tensors) all.push_back(tensor.data());
    return all;
  };
  const PreparedPlugin prepared(*this, cpu_kernel());
  prepared.run(addresses(inputs), addresses(outputs), allocate_host(prepared.scratch_bytes()).get(), nullptr);
}

const PlanishPluginKernel& Plugin::cpu_kernel() const {
  if (!node->op->cpu.run)
    fail("the plugin for {} runs only on a GPU: use --device cuda, or give the plugin a CPU kernel", node->name);
  return node->op->cpu;
}

bool has_reference(const Op& op) { return !op.as<Plugin>() || op.as<Plugin>()->node->op->cpu.run; }

PlanishPluginTensor plugin_tensor(const TensorType& type, void* data) {
  if (type.rank() > PLANISH_PLUGIN_MAX_RANK)
    fail("a plugin takes tensors of up to {} axes, not {}", PLANISH_PLUGIN_MAX_RANK, to_string(type));
  PlanishPluginTensor tensor{.dtype = static_cast<int32_t>(type.dtype), .rank = type.rank(), .data = data};
  std::copy(type.shape.begin(), type.shape.end(), tensor.shape);
  return tensor;
}

void call_plugin(PlanishPluginFunction function, PlanishPluginCall& call, std::string_view op) {
  char message[PLANISH_PLUGIN_MESSAGE_BYTES + 1] = {};
  call.message = message;
  const char* error = function(&call);
  call.message = nullptr;
  if (error) fail("the plugin for {} says: {}", op, error);
}

PreparedPlugin::PreparedPlugin(Plugin plugin, const PlanishPluginKernel& kernel)
    : plugin_(std::move(plugin)), kernel_(kernel), call_(plugin_.node->call()) {
  for (const TensorType& type : plugin_.node->outputs) outputs_.push_back(plugin_tensor(type));
  call_.output_count = outputs_.size();
  call_.outputs = outputs_.data();
  if (kernel_.prepare) call_plugin(kernel_.prepare, call_, plugin_.node->name);
  call_.scratch_bytes = std::min<size_t>(call_.scratch_bytes, int64_t{1} << 60);  // Sums with it must not overflow.
}

PreparedPlugin::~PreparedPlugin() {
  if (kernel_.release) kernel_.release(call_.state);
}

void PreparedPlugin::run(std::span<std::byte* const> inputs, std::span<std::byte* const> outputs, std::byte* scratch,
                         void* stream) const {
  thread_local std::vector<PlanishPluginTensor> tensors;  // Kept, so that a run allocates nothing.
  tensors = plugin_.node->inputs;
  size_t next = 0;
  for (PlanishPluginTensor& input : tensors)
    if (input.dtype != PLANISH_ABSENT) input.data = inputs[next++];
  for (size_t i = 0; i < outputs.size(); ++i) tensors.emplace_back(outputs_[i]).data = outputs[i];
  PlanishPluginCall call = call_;
  call.inputs = tensors.data();
  call.outputs = tensors.data() + call.input_count;
  call.scratch = scratch;
  call.stream = stream;
  call_plugin(kernel_.run, call, plugin_.node->name);
}

}  // namespace planish
