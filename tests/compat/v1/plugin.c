// y = scale * x, as the op Scale of the domain compat.
#include <planish/plugin.h>

static const char* infer(PlanishPluginCall* call) {
  call->outputs[0] = call->inputs[0];
  return call->input_count == 1 && call->inputs[0].dtype == PLANISH_FLOAT32 ? NULL : "it takes one float32 tensor";
}

static const char* run(PlanishPluginCall* call) {
  const float scale = *(const float*)planish_plugin_attribute(call, "scale")->data;
  for (int64_t i = 0; i < planish_plugin_elements(call->inputs); ++i)
    ((float*)call->outputs[0].data)[i] = scale * ((const float*)call->inputs[0].data)[i];
  return NULL;
}

static const PlanishPluginOp ops[] = {{"compat", "Scale", infer, {NULL, run, NULL}, {NULL, NULL, NULL}, 0}};
PLANISH_PLUGIN(ops)
