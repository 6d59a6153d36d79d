#include "planish/inputs.h"

#include <filesystem>
#include <random>

#include "base/npy.h"
#include "flags/model.h"

namespace planish::cli {
namespace {

struct Binding {
  size_t input;
  std::string file;
};

// NAME=FILE, where either may hold "=": the longest name that the model has wins. Or just FILE.
Binding split_argument(const onnx::Model& model, const std::string& argument) {
  std::string name;
  for (const onnx::ValueInfo& input : model.graph.inputs)
    if (argument.starts_with(input.name + "=") && input.name.size() > name.size()) name = input.name;
  if (std::error_code error; name.empty() && !std::filesystem::exists(argument, error))
    name = argument.substr(0, argument.find('=') == std::string::npos ? 0 : argument.find('='));
  return {input_named(model, name), name.empty() ? argument : argument.substr(name.size() + 1)};
}

}  // namespace

std::vector<std::vector<Tensor>> load_inputs(const onnx::Model& model, std::span<const std::string> arguments) {
  std::vector<std::vector<Tensor>> tensors(model.graph.inputs.size());
  for (const std::string& argument : arguments) {
    const Binding binding = split_argument(model, argument);
    const Tensor tensor = load_npy(binding.file);
    require_declared_type(model.graph.inputs[binding.input], tensor.type(), binding.file);
    tensors[binding.input].push_back(tensor);
  }
  return tensors;
}

Tensor generate_input(const TensorType& type) {
  Tensor tensor = Tensor::zeros(type);
  std::minstd_rand random(type.count());
  visit_dtype(type.dtype, [&]<class T>(T /*element*/) {
    for (T& value : tensor.as<T>()) {
      const int byte = static_cast<int>(random() % 256);
      if constexpr (std::is_same_v<T, bool>)
        value = true;
      else if constexpr (sizeof(T) == 1)
        value = static_cast<T>(byte);
      else if constexpr (!std::is_integral_v<T>)
        value = convert<T>(static_cast<float>(byte) / 256);
    }
  });
  return tensor;
}

}  // namespace planish::cli
