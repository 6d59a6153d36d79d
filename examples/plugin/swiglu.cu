// An example plugin. com.example.SwiGLU cuts the last axis of x into halves a and b, and gives a * sigmoid(beta * a) *
// b.
//
//   nvcc -shared -Xcompiler -fPIC -arch=native -I include examples/plugin/swiglu.cu -o swiglu.so   # CPU and GPU
//   c++ -shared -fPIC -O2 -I include -x c++ examples/plugin/swiglu.cu -o swiglu.so                 # CPU only
#include <math.h>
#include <planish/plugin.h>
#include <stdio.h>

#ifndef __CUDACC__
#define __host__
#define __device__
#endif

namespace {

const char* infer(PlanishPluginCall* call) {
  if (call->input_count != 1 || call->output_count != 1) return "it takes one input and has one output";
  const PlanishPluginTensor& x = call->inputs[0];
  const PlanishPluginTensor* beta = planish_plugin_attribute(call, "beta");
  if (beta && (beta->dtype != PLANISH_FLOAT32 || beta->rank != 0)) return "beta must be a float";
  if (x.dtype != PLANISH_FLOAT32 || x.rank == 0) return "the input must be float32, with at least one axis";
  if (const long long width = x.shape[x.rank - 1]; width % 2 != 0) {
    snprintf(call->message, PLANISH_PLUGIN_MESSAGE_BYTES, "the last axis must be even, and is %lld", width);
    return call->message;
  }
  call->outputs[0] = x;
  call->outputs[0].shape[x.rank - 1] /= 2;
  return nullptr;
}

struct Problem {
  const float* x;
  float* y;
  int64_t count, width;  // Of y.
  float beta = 1;

  explicit Problem(const PlanishPluginCall* call)
      : x(static_cast<const float*>(call->inputs[0].data)),
        y(static_cast<float*>(call->outputs[0].data)),
        count(planish_plugin_elements(&call->outputs[0])),
        width(call->outputs[0].shape[call->outputs[0].rank - 1]) {
    if (const PlanishPluginTensor* given = planish_plugin_attribute(call, "beta"))
      beta = *static_cast<const float*>(given->data);
  }

  __host__ __device__ void compute(int64_t i) const {
    const float* a = x + i / width * width + i;
    y[i] = a[0] / (1 + expf(-beta * a[0])) * a[width];
  }
};

const char* run_on_cpu(PlanishPluginCall* call) {
  const Problem problem(call);
  for (int64_t i = 0; i < problem.count; ++i) problem.compute(i);
  return nullptr;
}

#ifdef __CUDACC__
__global__ void swiglu(Problem problem) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < problem.count) problem.compute(i);
}

const char* run_on_gpu(PlanishPluginCall* call) {
  const Problem problem(call);
  swiglu<<<(problem.count + 255) / 256, 256, 0, static_cast<cudaStream_t>(call->stream)>>>(problem);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
#else
constexpr PlanishPluginFunction run_on_gpu = nullptr;
#endif

const PlanishPluginOp kOps[] = {{"com.example", "SwiGLU", infer, {nullptr, run_on_cpu}, {nullptr, run_on_gpu}}};

}  // namespace

PLANISH_PLUGIN(kOps)
