#include "flags/inputs.h"

#include <filesystem>

#include "base/npy.h"
#include "engine/input_shapes.h"
#include "flags/model.h"

namespace planish::cli {

// Either may hold "=": the longest name that the model has wins.
std::pair<size_t, std::string> split_input(const onnx::Model& model, const std::string& argument) {
  std::string name;
  for (const onnx::ValueInfo& input : model.graph.inputs)
    if (argument.starts_with(input.name + "=") && input.name.size() > name.size()) name = input.name;
  if (std::error_code error; name.empty() && !std::filesystem::exists(argument, error))
    name = argument.substr(0, argument.find('=') == std::string::npos ? 0 : argument.find('='));
  return {input_named(model, name), name.empty() ? argument : argument.substr(name.size() + 1)};
}

std::vector<InputSet> sets_of(const onnx::Model& model, const std::vector<std::vector<Tensor>>& given,
                              std::string_view flag) {
  size_t count = 1;
  std::string missing;
  for (size_t i = 0; i < given.size(); ++i) {
    const onnx::ValueInfo& input = model.graph.inputs[i];
    count = std::max(count, given[i].size());
    if (given[i].empty()) missing += fmt::format("\n  \"{}\" {}", input.name, declared_type(input));
  }
  if (!missing.empty()) fail("these inputs are missing; give each with {} NAME=FILE.npy:{}", flag, missing);

  std::vector<InputSet> sets(count);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].size() != 1 && given[i].size() != count)
      fail("input \"{}\" is given {} times and another {} times. Give each once, or once for every run",
           model.graph.inputs[i].name, given[i].size(), count);
    for (size_t k = 0; k < count; ++k) sets[k].push_back(given[i][k % given[i].size()]);
  }
  return sets;
}

void check_set(const Blueprint& blueprint, const InputSet& set) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : set) types.push_back(tensor.type());
  check_against(InputShapes::of_profiles(*blueprint.model, blueprint.options), types);
}

std::vector<std::vector<Tensor>> load_inputs(const onnx::Model& model, std::span<const std::string> arguments) {
  std::vector<std::vector<Tensor>> tensors(model.graph.inputs.size());
  for (const std::string& argument : arguments) {
    const auto [input, file] = split_input(model, argument);
    const Tensor tensor = load_npy(file);
    require_declared_type(model.graph.inputs[input], tensor.type(), file);
    tensors[input].push_back(tensor);
  }
  return tensors;
}

std::vector<InputSet> load_checked_sets(const Blueprint& blueprint, std::span<const std::string> arguments) {
  const std::vector<InputShapes> profiles = InputShapes::of_profiles(*blueprint.model, blueprint.options);
  try {
    std::vector<InputSet> sets = sets_of(*blueprint.model, load_inputs(*blueprint.model, arguments), "--input");
    for (const InputSet& set : sets) check_set(blueprint, set);
    return sets;
  } catch (const Error&) {
    // If the model has a fault that no input could mend, that is the one to report.
    if (!profiles[0].dynamic()) profiles[0].first_stage(profiles[0].samples()[0]);
    throw;
  }
}

}  // namespace planish::cli
