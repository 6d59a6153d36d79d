// Planish's C API. See docs/api.md; planish.hpp wraps it for C++.
//
// Every function that returns a PlanishStatus leaves its cause in planish_last_error(). Handles may be destroyed in any
// order, and destroying NULL does nothing. All but a context may be used by many threads at once. A struct that Planish
// returns a pointer to lives as long as its handle, and a later release may add fields at its end. The getters that
// take an index return NULL past the last.
#ifndef PLANISH_PLANISH_H
#define PLANISH_PLANISH_H

// NOLINTBEGIN(modernize-*): this is C.
#include "planish/plugin.h"  // For the element types, PLANISH_FLOAT32 and so on.

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct PlanishModel PlanishModel;        // Read, and not yet compiled.
typedef struct PlanishEngine PlanishEngine;      // Compiled for one device.
typedef struct PlanishContext PlanishContext;    // What one thread needs to run an engine.
typedef struct PlanishDetector PlanishDetector;  // An engine from pictures to objects.
typedef struct PlanishDetections PlanishDetections;

typedef enum PlanishStatus {
  PLANISH_OK = 0,
  PLANISH_FAILED = 1,     // A bad model, file or input, or too little memory.
  PLANISH_BAD_USAGE = 2,  // A bad option or argument.
  PLANISH_CANCELLED = 3   // By a callback.
} PlanishStatus;

const char* planish_version(void);
const char* planish_last_error(void);  // Of this thread. Good until its next failure.

// Notices go to standard error, unless the process has this callback. Any thread may call it, one at a time, and it
// must not call Planish.
typedef void (*PlanishNotice)(void* user, const char* text);
void planish_set_notice_callback(PlanishNotice callback, void* user);

// Called on the thread that builds. Anything but 0 cancels the build.
typedef int (*PlanishProgress)(void* user, const char* stage, size_t done, size_t total);

// ---- Tensors ----

typedef enum PlanishMemory { PLANISH_HOST = 0, PLANISH_GPU = 1 } PlanishMemory;

// The caller's memory, at any alignment.
typedef struct PlanishBuffer {
  void* data;
  size_t bytes;
  PlanishMemory memory;
} PlanishBuffer;

// Dense and row-major.
typedef struct PlanishTensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  PlanishBuffer buffer;
} PlanishTensor;

typedef struct PlanishTensorInfo {
  const char* name;
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;  // -1 for an extent that varies, or is not yet known.
} PlanishTensorInfo;

// ---- Models ----

PlanishStatus planish_load_plugin(const char* path);  // For the whole process, before the models that need it.

// An ONNX model, an engine, a Darknet cfg or an nvinfer config. `weights` is a Darknet cfg's, or NULL.
PlanishStatus planish_model_open(const char* path, const char* weights, PlanishModel** model);
// An ONNX model or an engine, which is copied. External data is looked for beside `path`, which may be NULL.
PlanishStatus planish_model_read(const void* data, size_t bytes, const char* path, PlanishModel** model);
void planish_model_destroy(PlanishModel* model);

const PlanishTensorInfo* planish_model_input(const PlanishModel* model, size_t index);
const PlanishTensorInfo* planish_model_output(const PlanishModel* model, size_t index);
const PlanishTensorInfo* planish_model_weight(const PlanishModel* model, size_t index);
PlanishStatus planish_model_copy_weight(const PlanishModel* model, const char* name, void* data, size_t bytes);
// Another model, with copies of these host tensors in place of the weights of those names, types and shapes.
PlanishStatus planish_model_with_weights(const PlanishModel* model, const char* const* names,
                                         const PlanishTensor* weights, size_t count, PlanishModel** result);

// ---- Engines ----

// `options` are the flags of `planish build` without their dashes, such as {"precision=fp16", "no-tune", NULL}.
// They and `progress` may be NULL. The engine works in this thread's current CUDA context, if that is on its GPU.
PlanishStatus planish_engine_create(const PlanishModel* model, const char* const* options, PlanishProgress progress,
                                    void* user, PlanishEngine** engine);
void planish_engine_destroy(PlanishEngine* engine);

// The model with the engine's options and tactics, for making another engine or a detector.
PlanishStatus planish_engine_model(const PlanishEngine* engine, PlanishModel** model);
const PlanishTensorInfo* planish_engine_input(const PlanishEngine* engine, size_t index);
const PlanishTensorInfo* planish_engine_output(const PlanishEngine* engine, size_t index);
const char* planish_engine_report(const PlanishEngine* engine);  // JSON: the device, profiles, layers and memory.

// Whole or not at all, and never over the files that planish_model_open() read a model from.
PlanishStatus planish_engine_save(const PlanishEngine* engine, const char* path);
// Gives the file's bytes to `write`, piece by piece. Anything but 0 from it cancels that.
typedef int (*PlanishWrite)(void* user, const void* data, size_t bytes);
PlanishStatus planish_engine_write(const PlanishEngine* engine, PlanishWrite write, void* user);

// ---- Running ----

PlanishStatus planish_context_create(const PlanishEngine* engine, PlanishContext** context);
void planish_context_destroy(PlanishContext* context);  // Waits for its work.

// Both hold for every later run. An input's buffer may be empty until then. An output with no buffer is not written.
PlanishStatus planish_context_set_input(PlanishContext* context, size_t index, const PlanishTensor* tensor);
PlanishStatus planish_context_set_output(PlanishContext* context, size_t index, const PlanishBuffer* buffer);

// An output for the inputs that are set; good until the context's next run or input. Where shapes depend on data, it is
// as the model declares it until a run has shown it, and `exact`, which may be NULL, is 0.
PlanishStatus planish_context_output(PlanishContext* context, size_t index, const PlanishTensorInfo** info, int* exact);

// Runs and waits. No output is written unless each fits its buffer.
PlanishStatus planish_context_run(PlanishContext* context);
// Runs on a cudaStream_t, and waits only for what the host needs. On the CPU it is the same as the above.
PlanishStatus planish_context_enqueue(PlanishContext* context, void* stream);
PlanishStatus planish_context_synchronize(PlanishContext* context);
// An output of the last run, on that run's stream. The inputs must still be there.
PlanishStatus planish_context_copy_output(PlanishContext* context, size_t index, const PlanishBuffer* buffer);

// ---- Detecting ----

typedef enum PlanishPixels { PLANISH_RGB = 0, PLANISH_BGR = 1 } PlanishPixels;

// A JPEG or PNG file, or else 8-bit pixels on the host.
typedef struct PlanishImage {
  const char* path;
  const uint8_t* pixels;
  int32_t width, height;
  size_t row_bytes;  // 0: 3 * width.
  PlanishPixels format;
} PlanishImage;

// In the picture's pixels.
typedef struct PlanishDetection {
  float box[4];  // x1, y1, x2, y2.
  float score;
  int32_t class_id;
  const char* label;
  const float* oriented;   // NULL, or the centre's x and y, the width, the height, and the angle in radians.
  const float* keypoints;  // x, y and score of each.
  size_t keypoint_count;
  const uint8_t* mask;  // NULL, or 1 on the object and 0 elsewhere, row by row within `mask_box`.
  int32_t mask_box[4];  // Left, top, width, height.
} PlanishDetection;

// As planish_engine_create(), with the detector's flags of `planish detect`, such as "conf=0.4".
PlanishStatus planish_detector_create(const PlanishModel* model, const char* const* options, PlanishProgress progress,
                                      void* user, PlanishDetector** detector);
void planish_detector_destroy(PlanishDetector* detector);
const char* planish_detector_label(const PlanishDetector* detector, size_t class_id);

PlanishStatus planish_detect(const PlanishDetector* detector, const PlanishImage* images, size_t count,
                             PlanishDetections** detections);
// Of one image, the best first.
const PlanishDetection* planish_detection(const PlanishDetections* detections, size_t image, size_t index);
void planish_detections_destroy(PlanishDetections* detections);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif
