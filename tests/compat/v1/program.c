// program PLUGIN DETECTOR PICTURE, in its own folder: exits with 0 if the C API does what it did in this version.
#include <math.h>
#include <planish/graph.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, planish_last_error()), exit(1)
#define CALL(call) REQUIRE((call) == PLANISH_OK)

enum { kCount = 8 * 6 * 6 };
static const int64_t shape[] = {1, 8, 6, 6};
static const char* const options[] = {"device=cpu", "threads=1", "no-tune", NULL};

static void read_npy(const char* path, float* values) {
  FILE* file = fopen(path, "rb");
  REQUIRE(file && fseek(file, -kCount * (long)sizeof(float), SEEK_END) == 0);
  REQUIRE(fread(values, sizeof(float), kCount, file) == kCount);
  fclose(file);
}

// It must give `scale` times y.npy. Destroys the model.
static void run(PlanishModel* model, float scale) {
  float x[kCount], y[kCount], wanted[kCount];
  read_npy("x.npy", x);
  read_npy("y.npy", wanted);
  PlanishEngine* engine;
  PlanishContext* context;
  CALL(planish_engine_create(model, options, NULL, NULL, &engine));
  planish_model_destroy(model);
  const PlanishTensorInfo* info = planish_engine_input(engine, 0);
  REQUIRE(strcmp(info->name, "x") == 0 && info->dtype == PLANISH_FLOAT32 && info->rank == 4 && info->shape[0] == -1);
  REQUIRE(planish_engine_input(engine, 1) == NULL);
  CALL(planish_context_create(engine, &context));
  planish_engine_destroy(engine);

  int exact = 0;
  CALL(planish_context_set_input(context, 0, &(PlanishTensor){PLANISH_FLOAT32, 4, shape, {x, sizeof x, PLANISH_HOST}}));
  CALL(planish_context_output(context, 0, &info, &exact));
  REQUIRE(exact && info->rank == 4 && memcmp(info->shape, shape, sizeof shape) == 0);
  CALL(planish_context_set_output(context, 0, &(PlanishBuffer){y, sizeof y, PLANISH_HOST}));
  CALL(planish_context_run(context));
  for (int i = 0; i < kCount; ++i) REQUIRE(fabsf(y[i] - scale * wanted[i]) < 1e-3f);
  planish_context_destroy(context);
}

typedef struct Written {
  char data[1 << 16];
  size_t size;
} Written;

static int append(void* user, const void* data, size_t bytes) {
  Written* written = user;
  if (bytes > sizeof written->data - written->size) return 1;
  memcpy(written->data + written->size, data, bytes);
  written->size += bytes;
  return 0;
}

static void edit_in_a_plugin(const char* plugin) {
  static Written written;
  PlanishGraph* graph;
  PlanishModel* model;
  CALL(planish_load_plugin(plugin));
  CALL(planish_graph_open("net.onnx", NULL, &graph));
  CALL(planish_graph_edit(graph, (const char*[]){"replace=y = compat.Scale<scale=2.0>(y)", NULL}));
  CALL(planish_graph_write(graph, NULL, append, &written));
  planish_graph_destroy(graph);
  CALL(planish_model_read(written.data, written.size, NULL, &model));
  run(model, 2);
}

static void detect(const char* path, const char* picture) {
  PlanishModel* model;
  PlanishDetector* detector;
  PlanishDetections* detections;
  CALL(planish_model_open(path, NULL, &model));
  CALL(planish_detector_create(model, options, NULL, NULL, &detector));
  const PlanishImage images[] = {{.path = picture}, {.path = picture}};
  CALL(planish_detect(detector, images, 2, &detections));
  const PlanishDetection* best = planish_detection(detections, 1, 0);
  REQUIRE(best && best->score > 0.5f && best->score <= 1 && best->box[0] < best->box[2] && best->box[1] < best->box[3]);
  REQUIRE(strcmp(best->label, planish_detector_label(detector, best->class_id)) == 0);
  REQUIRE(!best->oriented && best->keypoint_count == 0 && !best->mask);
  planish_detections_destroy(detections);
  planish_detector_destroy(detector);
  planish_model_destroy(model);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  PlanishModel* model;
  PlanishEngine* engine;
  REQUIRE(planish_model_open("absent", NULL, &model) == PLANISH_FAILED && strstr(planish_last_error(), "absent"));
  CALL(planish_model_open("net.engine", NULL, &model));
  REQUIRE(planish_engine_create(model, (const char*[]){"absent", NULL}, NULL, NULL, &engine) == PLANISH_BAD_USAGE);
  run(model, 1);
  edit_in_a_plugin(argv[1]);
  detect(argv[2], argv[3]);
  return 0;
}
