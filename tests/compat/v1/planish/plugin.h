// The C interface through which a shared library adds operators to Planish. See docs/plugins.md.
//
// A plugin needs only this header, and links to nothing of Planish's. Within one ABI version, fields are only ever
// added, and only at the end of PlanishPluginCall and PlanishPluginOp.
#ifndef PLANISH_PLUGIN_H
#define PLANISH_PLUGIN_H

// NOLINTBEGIN(modernize-*): this is C.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PLANISH_PLUGIN_ABI 1
#define PLANISH_PLUGIN_MAX_RANK 16
#define PLANISH_PLUGIN_MESSAGE_BYTES 512

// Element types, numbered as in ONNX. A bool is one byte, 0 or 1.
enum {
  PLANISH_ABSENT = 0,  // An optional input that the node leaves out.
  PLANISH_FLOAT32 = 1,
  PLANISH_UINT8 = 2,
  PLANISH_INT8 = 3,
  PLANISH_UINT16 = 4,
  PLANISH_INT16 = 5,
  PLANISH_INT32 = 6,
  PLANISH_INT64 = 7,
  PLANISH_STRING = 8,  // Only in attributes.
  PLANISH_BOOL = 9,
  PLANISH_FLOAT16 = 10,
  PLANISH_FLOAT64 = 11,
  PLANISH_UINT32 = 12,
  PLANISH_UINT64 = 13,
  PLANISH_BFLOAT16 = 16
};

// Dense and row-major, aligned for its element type. It may have no elements.
typedef struct PlanishPluginTensor {
  int32_t dtype;
  int32_t rank;
  int64_t shape[PLANISH_PLUGIN_MAX_RANK];
  void* data;
} PlanishPluginTensor;

// An element of type PLANISH_STRING. It may hold zero bytes, and one more follows it.
typedef struct PlanishPluginString {
  const char* data;
  size_t size;
} PlanishPluginString;

// In host memory. A number or a string has rank 0, and a list rank 1; numbers are PLANISH_INT64 or PLANISH_FLOAT32.
typedef struct PlanishPluginAttribute {
  const char* name;
  PlanishPluginTensor value;
} PlanishPluginAttribute;

// One node at certain shapes. All that it points to lasts until the function returns, and the attributes until release.
typedef struct PlanishPluginCall {
  size_t size;    // Of this struct in the running Planish. A field that a later release adds is there if it fits.
  int64_t opset;  // The version at which the model imports the op's domain.
  size_t attribute_count;
  const PlanishPluginAttribute* attributes;
  size_t input_count;
  const PlanishPluginTensor* inputs;  // Never write to their data.
  size_t output_count;
  PlanishPluginTensor* outputs;  // They overlap nothing else.
  void* state;                   // Whatever prepare left here.
  size_t scratch_bytes;          // As prepare set it.
  void* scratch;                 // For this run alone, aligned to 16 bytes, and holding garbage.
  void* stream;                  // In a run on a GPU, a CUstream, which is also a cudaStream_t.
  char* message;                 // PLANISH_PLUGIN_MESSAGE_BYTES of room, for an error that has to be formatted.
} PlanishPluginCall;

// Returns NULL, or what is wrong: a literal, or call->message. It must not throw. Many threads may call it at once,
// even with the same state.
typedef const char* (*PlanishPluginFunction)(PlanishPluginCall* call);

// An op on one kind of device. On a GPU, each is called with the engine's CUDA context current.
typedef struct PlanishPluginKernel {
  // May be NULL. Comes before the runs at certain shapes, and may set `state` and `scratch_bytes`. It sees no data.
  PlanishPluginFunction prepare;
  // Writes every output. On a GPU, data and scratch are device addresses, and it enqueues its work on `stream`.
  PlanishPluginFunction run;
  // May be NULL. Comes once for each prepare that succeeded, after the last run.
  void (*release)(void* state);
} PlanishPluginKernel;

typedef struct PlanishPluginOp {
  const char* domain;  // As in the node: "" if it has none.
  const char* name;    // The node's op_type.
  // Checks the inputs and attributes, and sets the dtype, rank and shape of every output.
  PlanishPluginFunction infer;
  // Either may be left zero.
  PlanishPluginKernel cpu;
  PlanishPluginKernel gpu;
  // Bit i: the values of input i decide a shape, so infer gets its data, in host memory. It sees no other data.
  uint32_t shape_inputs;
} PlanishPluginOp;

typedef struct PlanishPlugin {
  uint32_t abi;      // PLANISH_PLUGIN_ABI
  uint32_t op_size;  // sizeof(PlanishPluginOp)
  size_t op_count;
  const PlanishPluginOp* ops;
} PlanishPlugin;

// The one symbol that a plugin exports. What it returns must last; the library is never unloaded.
__attribute__((visibility("default"))) const PlanishPlugin* planish_plugin(void);

// Defines it, given an array of PlanishPluginOp.
#define PLANISH_PLUGIN(ops)                                                                                        \
  const PlanishPlugin* planish_plugin(void) {                                                                      \
    static const PlanishPlugin plugin = {PLANISH_PLUGIN_ABI, sizeof(*(ops)), sizeof(ops) / sizeof(*(ops)), (ops)}; \
    return &plugin;                                                                                                \
  }

// NULL if the node has none of that name.
static inline const PlanishPluginTensor* planish_plugin_attribute(const PlanishPluginCall* call, const char* name) {
  for (size_t i = 0; i < call->attribute_count; ++i)
    if (strcmp(call->attributes[i].name, name) == 0) return &call->attributes[i].value;
  return NULL;
}

static inline int64_t planish_plugin_elements(const PlanishPluginTensor* tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  return count;
}

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif
