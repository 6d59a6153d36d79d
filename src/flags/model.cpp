#include "flags/model.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/log.h"
#include "engine/precisions.h"
#include "import/onnx/edit.h"
#include "import/onnx/lower.h"

namespace planish::cli {
namespace {

bool can_vary(const onnx::ValueInfo& input) {
  return !input.shape || std::ranges::any_of(*input.shape, [](const onnx::Dimension& axis) { return axis.extent < 0; });
}

// Returns whether `kept` changed. A shape for an input that cannot vary is checked, and adds nothing.
bool merge_shapes(const onnx::Model& model, const Shapes& given, std::string_view flag, Shapes& kept) {
  const Shapes before = kept;
  for (const auto& [name, shape] : given) {
    const onnx::ValueInfo& input = model.graph.inputs[input_named(model, name)];
    require_declared_type(input, {input.dtype.value(), shape}, flag);
    if (can_vary(input)) kept[input.name] = shape;
  }
  return kept != before;
}

void convert_outputs(const std::map<std::string, DType>& types, onnx::Model& model) {
  const std::vector<onnx::ValueInfo>& outputs = model.graph.outputs;
  for (const auto& [name, dtype] : types) {
    if (!name.empty() && std::ranges::count(outputs, name, &onnx::ValueInfo::name) == 0)
      fail("the model has no output \"{}\"; `planish inspect` lists its outputs", name);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (name.empty() || outputs[i].name == name) onnx::convert_output(model, i, dtype);
  }
}

bool convert_types(const CommonFlags& flags, Blueprint& blueprint) {
  if (flags.conversions.empty() && flags.output_types.empty()) return false;
  onnx::Model model = *blueprint.model;
  std::map<size_t, ConversionFlags> by_input;  // The only input may be named in one flag and not in the next.
  for (const auto& [name, given] : flags.conversions) {
    ConversionFlags& merged = by_input[input_named(model, name)];
    if (given.dtype) merged.dtype = given.dtype;
    if (!given.mean.empty()) merged.mean = given.mean;
    if (!given.scale.empty()) merged.scale = given.scale;
  }
  for (const auto& [index, given] : by_input) {
    const DType own = model.graph.inputs[index].dtype.value();
    onnx::convert_input(model, index, {given.dtype.value_or(own), given.mean, given.scale});
    // So that a detector does not take it for a network that was made for bytes.
    if (is_float(own) && given.dtype == DType::kUint8 && given.mean.empty() && given.scale.empty())
      model.metadata["planish.cast_from"] = name_of(own);
  }
  convert_outputs(flags.output_types, model);
  blueprint.model = std::make_shared<const onnx::Model>(std::move(model));
  return true;
}

}  // namespace

// An engine built with no precision has the model's own, which is fp32 unless the model holds 16-bit floats.
bool is_built_with(const Blueprint& blueprint, Precision precision) {
  if (blueprint.options.precision) return blueprint.options.precision == precision;
  const auto is_narrow = [](const std::pair<std::string, Constant>& weight) {
    return is_float(weight.second.type().dtype) && size_of(weight.second.type().dtype) == 2;
  };
  return precision == Precision::kFp32 && std::ranges::none_of(blueprint.model->graph.initializers, is_narrow);
}

void require_writable(const std::string& output, const CommonFlags& common) {
  std::vector<std::string> files;  // Listing them reads the model, and a new output is none of them.
  if (std::error_code error; std::filesystem::exists(output, error))
    files = files_of_model(common.model, common.weights);
  planish::require_writable(output, files);
}

OpenModel open_model(const CommonFlags& flags) {
  return open_model(flags, load_model_file(flags.model, flags.weights));
}

OpenModel open_model(const CommonFlags& flags, Blueprint blueprint) {
  onnx::require_supported(*blueprint.model);
  const bool changed = apply_flags(flags, blueprint);
  RuntimeOptions runtime = flags.runtime;
  if (blueprint.is_engine && changed)
    notice(fmt::format(
        "{} was built with another precision or workspace, other shapes or other inputs, so it is rebuilt in memory",
        flags.model));
  else if (blueprint.is_engine)
    runtime.tune = false;
  return {std::move(blueprint), runtime};
}

bool apply_flags(const CommonFlags& flags, Blueprint& blueprint) {
  BuildOptions& options = blueprint.options;
  bool changed = convert_types(flags, blueprint);
  for (size_t i = 0; i < flags.profiles.size(); ++i) {
    Profile profile = i < options.profiles.size() ? options.profiles[i] : Profile();
    bool differs = merge_shapes(*blueprint.model, flags.profiles[i].min, "--min-shape", profile.min);
    differs |= merge_shapes(*blueprint.model, flags.profiles[i].opt, "--shape", profile.opt);
    differs |= merge_shapes(*blueprint.model, flags.profiles[i].max, "--max-shape", profile.max);
    if (!differs) continue;
    options.profiles.resize(std::max(options.profiles.size(), i + 1));
    options.profiles[i] = profile;
    changed = true;
  }
  if (flags.workspace) changed |= std::exchange(options.workspace, flags.workspace) != flags.workspace;
  for (const LayerPrecision& rule : flags.layer_precisions)
    if (!names_a_node(rule, blueprint.model->graph))
      fail(
          "--layer-precision: no node's name matches \"{}\". `planish bench --profile` and `planish view` show the "
          "names",
          rule.pattern);
  if (!flags.layer_precisions.empty())
    changed |= std::exchange(options.layer_precisions, flags.layer_precisions) != flags.layer_precisions;
  if (flags.precision) {
    changed |= !is_built_with(blueprint, *flags.precision);
    options.precision = flags.precision;
  }
  return changed;
}

void tune_at(OpenModel& model, size_t input, const Shape& shape) {
  const onnx::ValueInfo& declared = model.blueprint.model->graph.inputs[input];
  if (model.blueprint.is_engine || !can_vary(declared)) return;
  std::vector<Profile>& profiles = model.blueprint.options.profiles;
  if (profiles.empty()) profiles.emplace_back();
  if (profiles.size() == 1) profiles.front().opt.emplace(declared.name, shape);
}

size_t input_named(const onnx::Model& model, const std::string& name) {
  const std::vector<onnx::ValueInfo>& inputs = model.graph.inputs;
  if (name.empty() && inputs.size() == 1) return 0;
  const auto found = std::ranges::find(inputs, name, &onnx::ValueInfo::name);
  if (found != inputs.end()) return found - inputs.begin();
  std::string real = inputs.empty() ? "It has no inputs" : "Its inputs are:";
  for (const onnx::ValueInfo& input : inputs) real += fmt::format("\n  \"{}\" {}", input.name, declared_type(input));
  if (name.empty()) fail("a name can be left out only if the model has exactly one input. {}", real);
  fail("the model has no input \"{}\". {}", name, real);
}

std::string declared_type(const onnx::ValueInfo& input) {
  if (!input.shape) return fmt::format("{}[...]", name_of(input.dtype.value()));
  std::string extents;
  for (const onnx::Dimension& axis : *input.shape) {
    const std::string symbol = axis.symbol.empty() ? "?" : axis.symbol;
    extents += (extents.empty() ? "" : ",") + (axis.extent < 0 ? symbol : std::to_string(axis.extent));
  }
  return fmt::format("{}[{}]", name_of(input.dtype.value()), extents);
}

void require_declared_type(const onnx::ValueInfo& input, const TensorType& type, std::string_view source) {
  const auto allows = [](const onnx::Dimension& axis, int64_t extent) {
    return axis.extent < 0 || axis.extent == extent;
  };
  const bool shape_fits = !input.shape || std::ranges::equal(*input.shape, type.shape, allows);
  if (shape_fits && type.dtype == input.dtype) return;
  std::string advice = shape_fits ? ". Convert the array with astype() and save it again" : "";
  if (shape_fits && (is_float(input.dtype.value()) || !is_float(type.dtype)))
    advice += fmt::format(", or let the engine convert it with --input-type {}:{}", input.name, name_of(type.dtype));
  fail("input \"{}\" must be {}, but {} gives {}{}", input.name, declared_type(input), source, to_string(type), advice);
}

}  // namespace planish::cli
