// The little of the CUDA driver API that Planish uses, opened at run time so that no CUDA is needed to build or start.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace planish::cuda {

using Status = int;  // CUresult; 0 is success.
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using GraphExec = struct OpaqueGraphExec*;

inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kContextIsDestroyed = 709;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kUntimedEvent = 2;
inline constexpr int kMaxDynamicSharedBytes = 8;  // An attribute of a function.
inline constexpr int kBufferId = 7;               // An attribute of a pointer.

enum class DeviceAttribute : int {  // NOLINT(performance-enum-size): the driver's ABI.
  kMultiprocessors = 16,
  kMajor = 75,
  kMinor = 76,
  kSharedBytesPerCta = 97,
};

struct Dim3 {
  unsigned x = 1, y = 1, z = 1;
};

struct LaunchAttribute {
  static constexpr int kProgrammaticSerialization = 6;
  int id = 0;
  alignas(8) int value[16] = {};
};

struct LaunchConfig {
  Dim3 grid, block;
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// A kernel's successor may start once the kernel releases it.
struct ProgrammaticEdge {
  uint8_t from_port = 1, to_port = 0, type = 1, reserved[5] = {};
};

struct KernelNodeParams {
  Function function;
  Dim3 grid, block;
  unsigned shared_bytes;
  void** arguments;
  void** extra;
};

// A driver function. Calling it fails with a clear error unless it succeeds.
void check_status(Status status, const char* function);
template <class... Args>
struct Entry {
  const char* name;
  Status (*unchecked)(Args...) = nullptr;

  void operator()(Args... args) const { check_status(unchecked(args...), name); }
};

// Device addresses are declared as pointers, which the ABI passes as it does a CUdeviceptr.
class Driver {
 public:
  std::string problem;  // Why there is no GPU to use. If set, nothing here may be called.
  bool broken = false;  // Whether that is a fault of the driver, rather than the lack of it or of a GPU.
  int version = 0;      // 12030 for CUDA 12.3.
  int devices = 0;

 private:
  void* library_ = open();
  void* open();
  void* find(const char* name, int since);

  // Converts to any Entry.
  struct Symbol {
    const char* name;
    void* address;
    template <class... Args>
    operator Entry<Args...>() const {  // NOLINT(google-explicit-constructor)
      return {name, reinterpret_cast<Status (*)(Args...)>(address)};
    }
  };
  Symbol symbol(const char* name, int since = 0) { return {name, find(name, since)}; }

 public:
  Entry<Status, const char**> error_string = symbol("cuGetErrorString");
  Entry<int*, int> device_get = symbol("cuDeviceGet");
  Entry<char*, int, int> device_name = symbol("cuDeviceGetName");
  Entry<int*, DeviceAttribute, int> device_attribute = symbol("cuDeviceGetAttribute");

  Entry<ContextHandle*, int> retain_primary_context = symbol("cuDevicePrimaryCtxRetain");
  Entry<ContextHandle*> current_context = symbol("cuCtxGetCurrent");
  Entry<int*> context_device = symbol("cuCtxGetDevice");
  Entry<ContextHandle> push_context = symbol("cuCtxPushCurrent_v2");
  Entry<ContextHandle*> pop_context = symbol("cuCtxPopCurrent_v2");

  Entry<std::byte**, size_t> allocate = symbol("cuMemAlloc_v2");
  Entry<std::byte*> free = symbol("cuMemFree_v2");
  Entry<unsigned, const int*, void**, const std::byte*> pointer_attributes = symbol("cuPointerGetAttributes");
  Entry<size_t*, size_t*> memory_info = symbol("cuMemGetInfo_v2");
  Entry<std::byte*, const void*, size_t, Stream> upload = symbol("cuMemcpyHtoDAsync_v2");
  Entry<void*, const std::byte*, size_t, Stream> download = symbol("cuMemcpyDtoHAsync_v2");
  Entry<std::byte*, const std::byte*, size_t, Stream> copy = symbol("cuMemcpyDtoDAsync_v2");
  Entry<std::byte*, uint8_t, size_t, Stream> fill = symbol("cuMemsetD8Async");

  Entry<ModuleHandle*, const void*> load_module = symbol("cuModuleLoadData");
  Entry<ModuleHandle> unload_module = symbol("cuModuleUnload");
  Entry<Function*, ModuleHandle, const char*> module_function = symbol("cuModuleGetFunction");
  Entry<Function, int, int> set_function_attribute = symbol("cuFuncSetAttribute");
  Entry<Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**, void**> launch =
      symbol("cuLaunchKernel");

  Entry<Stream*, unsigned> create_stream = symbol("cuStreamCreate");
  Entry<Stream> destroy_stream = symbol("cuStreamDestroy_v2");
  Entry<Stream> synchronize = symbol("cuStreamSynchronize");
  Entry<Stream, int*> is_capturing = symbol("cuStreamIsCapturing");
  Entry<Stream, Event, unsigned> wait_for_event = symbol("cuStreamWaitEvent");
  Entry<Event> synchronize_event = symbol("cuEventSynchronize");
  Entry<Event*, unsigned> create_event = symbol("cuEventCreate");
  Entry<Event> destroy_event = symbol("cuEventDestroy_v2");
  Entry<Event, Stream> record_event = symbol("cuEventRecord");
  Entry<float*, Event, Event> elapsed_milliseconds = symbol("cuEventElapsedTime");

  Entry<GraphHandle*, unsigned> create_graph = symbol("cuGraphCreate");
  Entry<GraphNode*, GraphHandle, const GraphNode*, size_t, const KernelNodeParams*> add_node =
      symbol("cuGraphAddKernelNode");
  Entry<GraphHandle, const GraphNode*, const GraphNode*, const ProgrammaticEdge*, size_t> add_edges =
      symbol("cuGraphAddDependencies_v2", 12030);
  Entry<GraphExec*, GraphHandle, uint64_t> instantiate = symbol("cuGraphInstantiateWithFlags");
  Entry<GraphExec, GraphNode, const KernelNodeParams*> update_node = symbol("cuGraphExecKernelNodeSetParams");
  Entry<GraphExec, Stream> launch_graph = symbol("cuGraphLaunch");
  Entry<GraphHandle> destroy_graph = symbol("cuGraphDestroy");
  Entry<GraphExec> destroy_graph_exec = symbol("cuGraphExecDestroy");

  // Null before CUDA 12.
  Entry<const LaunchConfig*, Function, void**, void**> launch_with_attributes = symbol("cuLaunchKernelEx", 12000);
  Entry<void*, int, unsigned, const std::byte*, const uint64_t*, const uint64_t*, const unsigned*, const unsigned*, int,
        int, int, int>
      encode_tiled_map = symbol("cuTensorMapEncodeTiled", 12000);
  Entry<void*, int, unsigned, const std::byte*, const uint64_t*, const uint64_t*, const int*, const int*, unsigned,
        unsigned, const unsigned*, int, int, int, int>
      encode_im2col_map = symbol("cuTensorMapEncodeIm2col", 12000);
};

const Driver& driver();

}  // namespace planish::cuda
