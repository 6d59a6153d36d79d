// What the functions of the C API share.
#pragma once

#include <filesystem>
#include <mutex>

#include "engine/engine.h"
#include "flags/model.h"
#include "planish/planish.h"

namespace planish::api {

// Thrown when a callback asks. It is no Error, so that nothing on the way takes it for a tactic's or a model's fault.
struct Cancelled {};

PlanishStatus status_of_exception() noexcept;  // In a handler. It sets the last error.

template <class Work>
PlanishStatus guarded(const Work& work) noexcept {
  try {
    work();
    return PLANISH_OK;
  } catch (...) {
    return status_of_exception();
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) throw cli::UsageError(fmt::format("the argument `{}` is null", name));
  return pointer;
}

// The handle is null unless `make` returns.
template <class Handle, class Make>
PlanishStatus create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "result") = nullptr;
    *handle = make();
  });
}

// Runs `build`, which `progress` hears about and can cancel.
void with_progress(PlanishProgress progress, void* user, const std::function<void()>& build);

TensorType type_of(const PlanishTensor& tensor);
PlanishTensorInfo info_of(const std::string& name, DType dtype, const Shape& shape);  // It refers to them.

class TensorList {
 public:
  explicit TensorList(std::vector<TensorInfo> tensors);
  const PlanishTensorInfo* at(size_t index) const { return index < infos_.size() ? &infos_[index] : nullptr; }

 private:
  std::vector<TensorInfo> tensors_;
  std::vector<PlanishTensorInfo> infos_;
};

// A copy of a host tensor, and the way back.
Constant weight_from(const char* name, const PlanishTensor& given);
void copy_weight(const char* name, const Tensor& weight, void* data, size_t bytes);

void take_options(const char* const* options, const cli::Grammar& grammar);
// The model under the options, which are the flags of every command and those of `grammar`.
cli::OpenModel open_with(const PlanishModel& model, const char* const* options, cli::Grammar& grammar);

std::string report_of(const Engine& engine);

}  // namespace planish::api

struct PlanishModel {
  planish::cli::OpenModel source;            // Its runtime options are the defaults of what is made from it.
  std::vector<std::filesystem::path> files;  // What it was read from, unless an engine. No engine may replace them.
  // The inputs, outputs and weights, when first asked for: finding the outputs takes several lowerings.
  mutable std::once_flag listed;
  mutable std::vector<planish::api::TensorList> lists;
};

struct PlanishEngine {
  std::shared_ptr<const planish::Engine> engine;
  planish::RuntimeOptions runtime;
  std::vector<std::filesystem::path> model_files;
  planish::api::TensorList inputs{engine->interface().inputs};
  planish::api::TensorList outputs{engine->interface().outputs};
  std::string report = planish::api::report_of(*engine);
};
