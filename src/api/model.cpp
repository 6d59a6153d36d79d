// The C API's models and their weights.
#include <algorithm>
#include <cstring>

#include "api/calls.h"
#include "import/onnx/lower.h"
#include "import/onnx/plugins.h"

namespace planish::api {
namespace {

PlanishModel* model_of(Blueprint blueprint) {
  onnx::require_supported(*blueprint.model);
  return new PlanishModel{{std::move(blueprint)}};
}

const PlanishTensorInfo* listed(const PlanishModel* model, size_t list, size_t index) {
  const auto make_lists = [model] {
    Interface interface = interface_of(model->source.blueprint);
    std::vector<TensorInfo> weights;
    for (const auto& [name, weight] : model->source.blueprint.model->graph.initializers)
      weights.push_back({name, weight.type().dtype, weight.type().shape});
    for (auto* tensors : {&interface.inputs, &interface.outputs, &weights})
      model->lists.emplace_back(std::move(*tensors));
  };
  const PlanishStatus status = guarded([&] { std::call_once(required(model, "model")->listed, make_lists); });
  return status == PLANISH_OK ? model->lists[list].at(index) : nullptr;
}

size_t weight_named(const onnx::Model& model, const char* name) {
  const auto& weights = model.graph.initializers;
  const auto found = std::ranges::find(weights, required(name, "name"), &std::pair<std::string, Constant>::first);
  if (found == weights.end()) fail("the model has no weight \"{}\"", name);
  return found - weights.begin();
}

void require_room(const char* name, const TensorType& type, const void* data, size_t bytes) {
  if (type.count() > 0) required(data, "data");
  if (bytes < type.bytes())
    fail("the weight \"{}\" is {}, which takes {} bytes, and its buffer has {}", name, to_string(type), type.bytes(),
         bytes);
}

void replace_weight(onnx::Model& model, const char* name, const PlanishTensor& given) {
  Constant& weight = model.graph.initializers[weight_named(model, name)].second;
  const TensorType type = type_of(given);
  if (type != weight.type())
    fail("the weight \"{}\" is {}, and cannot be replaced by {}", name, to_string(weight.type()), to_string(type));
  weight = weight_from(name, given);
}

}  // namespace

Constant weight_from(const char* name, const PlanishTensor& given) {
  const TensorType type = type_of(given);
  if (given.buffer.memory != PLANISH_HOST) fail("the weight \"{}\" must be given in the host's memory", name);
  require_room(name, type, given.buffer.data, given.buffer.bytes);
  const Tensor copy(type);
  std::copy_n(static_cast<const std::byte*>(given.buffer.data), copy.bytes(), copy.data());
  return Constant(copy);
}

void copy_weight(const char* name, const Tensor& weight, void* data, size_t bytes) {
  require_room(name, weight.type(), data, bytes);
  std::copy_n(weight.data(), weight.bytes(), static_cast<std::byte*>(data));
}

}  // namespace planish::api

using namespace planish;
using namespace planish::api;

PlanishStatus planish_load_plugin(const char* path) {
  return guarded([&] { onnx::load_plugin(required(path, "path")); });
}

PlanishStatus planish_model_open(const char* path, const char* weights, PlanishModel** model) {
  return create(model, [&] {
    const std::string weights_file = weights ? weights : "";
    std::unique_ptr<PlanishModel> opened(model_of(load_model_file(required(path, "path"), weights_file)));
    if (!opened->source.blueprint.is_engine && std::filesystem::is_regular_file(path))
      for (const std::string& file : files_of_model(path, weights_file))
        if (!file.empty()) opened->files.push_back(std::filesystem::absolute(file));
    return opened.release();
  });
}

PlanishStatus planish_model_read(const void* data, size_t bytes, const char* path, PlanishModel** model) {
  return create(model, [&] {
    const Bytes copy(std::string(static_cast<const char*>(bytes > 0 ? required(data, "data") : ""), bytes));
    const std::string file = path ? path : "";
    return model_of(load_blueprint(copy, file.empty() ? "the model in memory" : file, file));
  });
}

void planish_model_destroy(PlanishModel* model) { delete model; }

const PlanishTensorInfo* planish_model_input(const PlanishModel* model, size_t index) {
  return listed(model, 0, index);
}
const PlanishTensorInfo* planish_model_output(const PlanishModel* model, size_t index) {
  return listed(model, 1, index);
}
const PlanishTensorInfo* planish_model_weight(const PlanishModel* model, size_t index) {
  return listed(model, 2, index);
}

PlanishStatus planish_model_copy_weight(const PlanishModel* model, const char* name, void* data, size_t bytes) {
  return guarded([&] {
    const onnx::Model& source = *required(model, "model")->source.blueprint.model;
    copy_weight(name, source.graph.initializers[weight_named(source, name)].second.tensor(), data, bytes);
  });
}

PlanishStatus planish_model_with_weights(const PlanishModel* model, const char* const* names,
                                         const PlanishTensor* weights, size_t count, PlanishModel** result) {
  return create(result, [&] {
    cli::OpenModel source = required(model, "model")->source;
    onnx::Model edited = *source.blueprint.model;
    for (size_t i = 0; i < count; ++i)
      replace_weight(edited, required(names, "names")[i], required(weights, "weights")[i]);
    source.blueprint.model = std::make_shared<const onnx::Model>(std::move(edited));
    return new PlanishModel{std::move(source), model->files};
  });
}
