// run MODEL: runs a model with one float32 input of a fixed shape on zeros, in buffers of its own.
//
//   cc run.c $(pkg-config --cflags --libs planish)
#include <planish/planish.h>
#include <stdio.h>
#include <stdlib.h>

static void check(PlanishStatus status) {
  if (status == PLANISH_OK) return;
  fprintf(stderr, "%s\n", planish_last_error());
  exit(1);
}

static PlanishBuffer floats_for(const PlanishTensorInfo* info) {
  size_t count = 1;
  for (int axis = 0; axis < info->rank; ++axis) count *= info->shape[axis];
  return (PlanishBuffer){calloc(count, sizeof(float)), count * sizeof(float), PLANISH_HOST};
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run MODEL\n");
    return 2;
  }
  PlanishModel* model;
  PlanishEngine* engine;
  PlanishContext* context;
  const char* options[] = {"tune=quick", NULL};
  check(planish_model_open(argv[1], NULL, &model));
  check(planish_engine_create(model, options, NULL, NULL, &engine));
  check(planish_context_create(engine, &context));

  const PlanishTensorInfo* info = planish_engine_input(engine, 0);
  const PlanishTensor input = {PLANISH_FLOAT32, info->rank, info->shape, floats_for(info)};
  check(planish_context_set_input(context, 0, &input));
  check(planish_context_output(context, 0, &info, NULL));
  const PlanishBuffer output = floats_for(info);
  check(planish_context_set_output(context, 0, &output));
  check(planish_context_run(context));
  printf("%s has %zu numbers, and starts with %g\n", info->name, output.bytes / sizeof(float), *(float*)output.data);

  free(input.buffer.data);
  free(output.data);
  planish_context_destroy(context);
  planish_engine_destroy(engine);
  planish_model_destroy(model);
}
