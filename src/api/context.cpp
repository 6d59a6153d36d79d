// The C API's contexts.
#include "api/calls.h"
#include "engine/buffer_context.h"

using namespace planish;
using namespace planish::api;

struct PlanishContext {
  std::shared_ptr<const Engine> engine;
  const Interface& interface = engine->interface();
  BufferContext context{*engine};
  std::vector<TensorType> types = std::vector(interface.inputs.size(), TensorType{DType{}});  // No dtype: not yet set.
  std::vector<CallerBuffer> inputs = std::vector<CallerBuffer>(interface.inputs.size());
  std::vector<CallerBuffer> outputs = std::vector<CallerBuffer>(interface.outputs.size());
  std::vector<PlanishTensorInfo> infos = std::vector<PlanishTensorInfo>(outputs.size());
  bool shaped = false;  // `context` has seen the last input that was set.

  BufferContext& with_shapes() {
    if (shaped) return context;
    for (size_t i = 0; i < types.size(); ++i)
      if (types[i].dtype == DType{}) fail("input \"{}\" has not been set", interface.inputs[i].name);
    context.set_shapes(types);
    shaped = true;
    return context;
  }
};

namespace {

CallerBuffer buffer_of(const PlanishBuffer* buffer) {
  const size_t bytes = std::min<size_t>(required(buffer, "buffer")->bytes, INT64_MAX / 2);
  return {static_cast<std::byte*>(buffer->data), static_cast<int64_t>(bytes), buffer->memory == PLANISH_GPU};
}

void require_index(size_t index, size_t count, std::string_view kind) {
  if (index >= count) throw cli::UsageError(fmt::format("there is no {} {}: the model has {}", kind, index, count));
}

void enqueue(PlanishContext& self, std::optional<void*> stream) {
  self.with_shapes().enqueue(self.inputs, self.outputs, stream);
}

}  // namespace

PlanishStatus planish_context_create(const PlanishEngine* engine, PlanishContext** context) {
  return create(context, [&] { return new PlanishContext{required(engine, "engine")->engine}; });
}

void planish_context_destroy(PlanishContext* context) { delete context; }

PlanishStatus planish_context_set_input(PlanishContext* context, size_t index, const PlanishTensor* tensor) {
  return guarded([&] {
    require_index(index, required(context, "context")->inputs.size(), "input");
    context->types[index] = type_of(*required(tensor, "tensor"));
    context->inputs[index] = buffer_of(&tensor->buffer);
    context->shaped = false;
  });
}

PlanishStatus planish_context_set_output(PlanishContext* context, size_t index, const PlanishBuffer* buffer) {
  return guarded([&] {
    require_index(index, required(context, "context")->outputs.size(), "output");
    context->outputs[index] = buffer_of(buffer);
  });
}

PlanishStatus planish_context_output(PlanishContext* context, size_t index, const PlanishTensorInfo** info,
                                     int* exact) {
  return guarded([&] {
    require_index(index, required(context, "context")->outputs.size(), "output");
    const TensorType& type = context->with_shapes().output_types()[index];
    context->infos[index] = info_of(context->interface.outputs[index].name, type.dtype, type.shape);
    *required(info, "info") = &context->infos[index];
    if (exact) *exact = context->context.are_exact() ? 1 : 0;
  });
}

PlanishStatus planish_context_run(PlanishContext* context) {
  return guarded([&] {
    enqueue(*required(context, "context"), std::nullopt);
    context->context.synchronize();
  });
}

PlanishStatus planish_context_enqueue(PlanishContext* context, void* stream) {
  return guarded([&] { enqueue(*required(context, "context"), stream); });
}

PlanishStatus planish_context_synchronize(PlanishContext* context) {
  return guarded([&] { required(context, "context")->context.synchronize(); });
}

PlanishStatus planish_context_copy_output(PlanishContext* context, size_t index, const PlanishBuffer* buffer) {
  return guarded([&] {
    require_index(index, required(context, "context")->outputs.size(), "output");
    context->with_shapes().copy_output(index, buffer_of(buffer));
  });
}
