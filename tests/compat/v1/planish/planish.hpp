// Planish's C++17 API: inline over planish.h, whose comments hold here too, so any compiler can use the one library.
// Failures throw planish::Error. Copies of a Model, an Engine or a Detector share it.
#pragma once

#include <array>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "planish/planish.h"

namespace planish {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(PlanishStatus cause, const std::string& message) : std::runtime_error(message), status(cause) {}
  PlanishStatus status;
};

using Shape = std::vector<int64_t>;
using Options = std::vector<std::string>;  // {"precision=fp16", "device=cuda:1"}
// What it throws cancels the build, and reaches the caller.
using Progress = std::function<void(const char* stage, size_t done, size_t total)>;
using Buffer = PlanishBuffer;
using Image = PlanishImage;

struct TensorInfo {
  std::string name;
  int32_t dtype = PLANISH_FLOAT32;
  Shape shape;
};

struct Tensor {
  int32_t dtype = PLANISH_FLOAT32;
  Shape shape;
  Buffer buffer = {};
};

struct Detection {
  std::array<float, 4> box = {};
  float score = 0;
  int class_id = 0;
  std::string label;
  std::optional<std::array<float, 5>> oriented;
  std::vector<std::array<float, 3>> keypoints;
  std::optional<std::vector<uint8_t>> mask;
  std::array<int32_t, 4> mask_box = {};
};

namespace detail {

inline void check(PlanishStatus status) {
  if (status != PLANISH_OK) throw Error(status, planish_last_error());
}

template <class Handle, class Create, class... Args>
std::shared_ptr<Handle> make(void (*destroy)(Handle*), Create create, Args... args) {
  Handle* handle = nullptr;
  check(create(args..., &handle));
  return {handle, destroy};
}

// Carries an exception across C.
template <class... Args>
struct Callback {
  const std::function<void(Args...)>& function;
  std::exception_ptr error = nullptr;

  static int call(void* self, Args... args) noexcept {
    auto& callback = *static_cast<Callback*>(self);
    try {
      if (callback.function) callback.function(args...);
    } catch (...) {
      callback.error = std::current_exception();
    }
    return callback.error ? 1 : 0;
  }
  PlanishStatus rethrow(PlanishStatus status) const {
    if (status != PLANISH_OK && error) std::rethrow_exception(error);
    return status;
  }
};

template <class Handle, class Create>
std::shared_ptr<Handle> build(void (*destroy)(Handle*), Create create, const PlanishModel* model,
                              const Options& options, const Progress& progress) {
  std::vector<const char*> words(options.size() + 1);
  for (size_t i = 0; i < options.size(); ++i) words[i] = options[i].c_str();
  Callback<const char*, size_t, size_t> callback{progress};
  return make(destroy, [&](Handle** handle) {
    return callback.rethrow(create(model, words.data(), callback.call, &callback, handle));
  });
}

inline TensorInfo from_c(const PlanishTensorInfo& info) {
  return {info.name, info.dtype, Shape(info.shape, info.shape + info.rank)};
}

inline PlanishTensor to_c(const Tensor& tensor) {
  return {tensor.dtype, static_cast<int32_t>(tensor.shape.size()), tensor.shape.data(), tensor.buffer};
}

template <class Handle>
std::vector<TensorInfo> list(const PlanishTensorInfo* (*get)(const Handle*, size_t), const Handle* handle) {
  std::vector<TensorInfo> all;
  while (const PlanishTensorInfo* info = get(handle, all.size())) all.push_back(from_c(*info));
  return all;
}

inline Detection from_c(const PlanishDetection& c) {
  Detection found;
  found.box = {c.box[0], c.box[1], c.box[2], c.box[3]};
  found.score = c.score;
  found.class_id = c.class_id;
  found.label = c.label;
  if (const float* at = c.oriented) found.oriented = {at[0], at[1], at[2], at[3], at[4]};
  for (const float* at = c.keypoints; found.keypoints.size() < c.keypoint_count; at += 3)
    found.keypoints.push_back({at[0], at[1], at[2]});
  if (c.mask) found.mask.emplace(c.mask, c.mask + int64_t{c.mask_box[2]} * c.mask_box[3]);
  found.mask_box = {c.mask_box[0], c.mask_box[1], c.mask_box[2], c.mask_box[3]};
  return found;
}

}  // namespace detail

inline void load_plugin(const std::string& path) { detail::check(planish_load_plugin(path.c_str())); }

class Model {
 public:
  static Model open(const std::string& path, const std::string& weights = "") {
    return Model(planish_model_open, path.c_str(), weights.c_str());
  }
  static Model read(const void* data, size_t bytes, const std::string& path = "") {
    return Model(planish_model_read, data, bytes, path.c_str());
  }

  std::vector<TensorInfo> inputs() const { return detail::list(planish_model_input, get()); }
  std::vector<TensorInfo> outputs() const { return detail::list(planish_model_output, get()); }
  std::vector<TensorInfo> weights() const { return detail::list(planish_model_weight, get()); }
  void copy_weight(const std::string& name, void* data, size_t bytes) const {
    detail::check(planish_model_copy_weight(get(), name.c_str(), data, bytes));
  }
  Model with_weights(const std::map<std::string, Tensor>& weights) const {
    std::vector<const char*> names;
    std::vector<PlanishTensor> tensors;
    for (const auto& [name, tensor] : weights) {
      names.push_back(name.c_str());
      tensors.push_back(detail::to_c(tensor));
    }
    return Model(planish_model_with_weights, get(), names.data(), tensors.data(), names.size());
  }
  const PlanishModel* get() const { return handle_.get(); }

 private:
  friend class Engine;
  template <class Create, class First, class... Args>
  Model(Create create, First first, Args... args)
      : handle_(detail::make(planish_model_destroy, create, first, args...)) {}

  std::shared_ptr<PlanishModel> handle_;
};

class Engine {
 public:
  explicit Engine(const Model& model, const Options& options = {}, const Progress& progress = {})
      : handle_(detail::build(planish_engine_destroy, planish_engine_create, model.get(), options, progress)) {}

  Model model() const { return {planish_engine_model, get()}; }
  std::vector<TensorInfo> inputs() const { return detail::list(planish_engine_input, get()); }
  std::vector<TensorInfo> outputs() const { return detail::list(planish_engine_output, get()); }
  std::string report() const { return planish_engine_report(get()); }

  void save(const std::string& path) const { detail::check(planish_engine_save(get(), path.c_str())); }
  void write(const std::function<void(const void* data, size_t bytes)>& sink) const {
    detail::Callback<const void*, size_t> callback{sink};
    detail::check(callback.rethrow(planish_engine_write(get(), callback.call, &callback)));
  }
  const PlanishEngine* get() const { return handle_.get(); }

 private:
  std::shared_ptr<PlanishEngine> handle_;
};

// For one thread at a time.
class Context {
 public:
  explicit Context(const Engine& engine)
      : handle_(detail::make(planish_context_destroy, planish_context_create, engine.get())) {}
  Context(Context&&) = default;
  Context& operator=(Context&&) = default;

  void set_input(size_t index, const Tensor& tensor) {
    const PlanishTensor given = detail::to_c(tensor);
    detail::check(planish_context_set_input(get(), index, &given));
  }
  void set_output(size_t index, const Buffer& buffer) {
    detail::check(planish_context_set_output(get(), index, &buffer));
  }
  TensorInfo output(size_t index) {
    const PlanishTensorInfo* info = nullptr;
    detail::check(planish_context_output(get(), index, &info, nullptr));
    return detail::from_c(*info);
  }
  bool is_exact(size_t index) {
    const PlanishTensorInfo* info = nullptr;
    int exact = 0;
    detail::check(planish_context_output(get(), index, &info, &exact));
    return exact != 0;
  }

  void run() { detail::check(planish_context_run(get())); }
  void enqueue(void* stream) { detail::check(planish_context_enqueue(get(), stream)); }
  void synchronize() { detail::check(planish_context_synchronize(get())); }
  void copy_output(size_t index, const Buffer& buffer) {
    detail::check(planish_context_copy_output(get(), index, &buffer));
  }
  PlanishContext* get() { return handle_.get(); }

 private:
  std::shared_ptr<PlanishContext> handle_;
};

class Detector {
 public:
  explicit Detector(const Model& model, const Options& options = {}, const Progress& progress = {})
      : handle_(detail::build(planish_detector_destroy, planish_detector_create, model.get(), options, progress)) {}

  std::vector<std::string> labels() const {
    std::vector<std::string> all;
    while (const char* label = planish_detector_label(get(), all.size())) all.emplace_back(label);
    return all;
  }
  std::vector<std::vector<Detection>> detect(const std::vector<Image>& images) const {
    const auto found = detail::make(planish_detections_destroy, planish_detect, get(), images.data(), images.size());
    std::vector<std::vector<Detection>> all(images.size());
    for (size_t i = 0; i < all.size(); ++i)
      while (const PlanishDetection* one = planish_detection(found.get(), i, all[i].size()))
        all[i].push_back(detail::from_c(*one));
    return all;
  }
  std::vector<Detection> detect_file(const std::string& path) const {
    return detect({Image{path.c_str(), nullptr, 0, 0, 0, PLANISH_RGB}})[0];
  }
  const PlanishDetector* get() const { return handle_.get(); }

 private:
  std::shared_ptr<PlanishDetector> handle_;
};

}  // namespace v1
}  // namespace planish
