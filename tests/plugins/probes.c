// Ops that show what a plugin is given. Their GPU kernels use the driver API, so they need no CUDA to build.
#include <dlfcn.h>
#include <planish/plugin.h>
#include <stdio.h>
#include <stdlib.h>

static size_t bytes_of(const PlanishPluginTensor* x) {
  return planish_plugin_elements(x) * (x->dtype == PLANISH_FLOAT16 ? 2 : x->dtype == PLANISH_INT64 ? 8 : 4);
}

static const char* same_type(PlanishPluginCall* call) {
  call->outputs[0] = call->inputs[0];
  return NULL;
}

// The first inputs[1] elements of input 0.
static const char* prefix_type(PlanishPluginCall* call) {
  call->outputs[0] = (PlanishPluginTensor){call->inputs[0].dtype, 1, {*(const int64_t*)call->inputs[1].data}};
  return call->inputs[0].data ? "infer sees data that it did not ask for" : NULL;
}

static const char* prepare(PlanishPluginCall* call) {
  call->scratch_bytes = bytes_of(call->outputs);
  call->state = malloc(sizeof(size_t));
  *(size_t*)call->state = call->scratch_bytes;
  return NULL;
}

// Copies go through the scratch memory, and take their size from the state.
static const char* copy_on_cpu(PlanishPluginCall* call) {
  memcpy(call->scratch, call->inputs[0].data, *(size_t*)call->state);
  memcpy(call->outputs[0].data, call->scratch, *(size_t*)call->state);
  return NULL;
}

static const char* copy_on_gpu(PlanishPluginCall* call) {
  int (*copy)(void*, void*, size_t, void*) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoDAsync_v2");
  const size_t bytes = *(size_t*)call->state;
  const int failed = copy(call->scratch, call->inputs[0].data, bytes, call->stream) ||
                     copy(call->outputs[0].data, call->scratch, bytes, call->stream);
  return failed ? "cannot copy" : NULL;
}

// Fails with all that it was given.
static const char* describe(PlanishPluginCall* call) {
  char* end = call->message + sprintf(call->message, "opset %d,", (int)call->opset);
  for (size_t i = 0; i < call->input_count; ++i) end += sprintf(end, " %d", call->inputs[i].dtype);
  for (size_t i = 0; i < call->attribute_count; ++i) {
    const PlanishPluginTensor* value = &call->attributes[i].value;
    end += sprintf(end, ", %s/%d", call->attributes[i].name, value->rank);
    for (int64_t k = 0; k < planish_plugin_elements(value); ++k) {
      const PlanishPluginString* texts = value->data;
      if (value->dtype == PLANISH_INT64) end += sprintf(end, " %d", (int)((const int64_t*)value->data)[k]);
      if (value->dtype == PLANISH_FLOAT32) end += sprintf(end, " %g", ((const float*)value->data)[k]);
      if (value->dtype == PLANISH_STRING) end += sprintf(end, " %s:%zu", texts[k].data, texts[k].size);
    }
  }
  return call->message;
}

static const char* do_nothing(PlanishPluginCall* call) { return NULL; }

static const PlanishPluginOp kOps[] = {
    {"test", "Copy", same_type, {prepare, copy_on_cpu, free}, {prepare, copy_on_gpu, free}},
    {"test", "CpuCopy", same_type, .cpu = {prepare, copy_on_cpu, free}},
    {"test", "GpuCopy", same_type, .gpu = {prepare, copy_on_gpu, free}},
    {"test", "Prefix", prefix_type, {prepare, copy_on_cpu, free}, {prepare, copy_on_gpu, free}, .shape_inputs = 2},
    {"test", "Describe", same_type, {.run = describe}, {.run = describe}},
    {"test", "Shapeless", do_nothing, {.run = do_nothing}},
};

PLANISH_PLUGIN(kOps)
