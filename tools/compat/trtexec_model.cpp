#include "compat/trtexec_model.h"

#include <algorithm>

#include "compat/log.h"
#include "compat/trtexec_precisions.h"
#include "cuda/target.h"
#include "engine/input_shapes.h"
#include "flags/inputs.h"
#include "import/onnx/edit.h"
#include "import/onnx/plugins.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  return star != std::string_view::npos && name.size() + 1 >= pattern.size() &&
         name.starts_with(pattern.substr(0, star)) && name.ends_with(pattern.substr(star + 1));
}

// With each "*" expanded. A name in full beats a pattern.
template <class T>
std::map<std::string, T> by_input(const onnx::Model& model, const std::map<std::string, T>& given) {
  std::map<std::string, T> found;
  for (const auto& [pattern, value] : given) {
    bool matched = false;
    for (const onnx::ValueInfo& input : model.graph.inputs) {
      if (!matches(pattern, input.name)) continue;
      matched = true;
      found.emplace(input.name, value);
    }
    if (!matched) found[model.graph.inputs[input_named(model, pattern)].name] = value;
  }
  return found;
}

std::vector<Profile> profiles_for(const TrtexecFlags& flags, const onnx::Model& model) {
  std::vector<Profile> profiles;
  for (const Profile& given : flags.profiles) {
    Profile& profile = profiles.emplace_back(
        Profile{by_input(model, given.min), by_input(model, given.opt), by_input(model, given.max)});
    profile.opt.merge(by_input(model, flags.shapes));
    for (const Shapes* shapes : {&profile.opt, &profile.min, &profile.max})
      for (const auto& [name, shape] : *shapes) {
        const onnx::ValueInfo& input = model.graph.inputs[input_named(model, name)];
        require_declared_type(input, {input.dtype.value(), shape}, "a shape flag");
      }
    const InputShapes unpinned(model, profile);  // Only then can an error suggest other shapes.
    const std::vector<TensorType> opt = unpinned.samples()[0];
    unpinned.explaining(opt, [&] { return unpinned.first_stage(opt); });
    profile.min.merge(Shapes(profile.opt));
    profile.max.merge(Shapes(profile.opt));
  }
  return profiles;
}

void convert_formats(const TrtexecFlags& flags, Blueprint& blueprint) {
  if (flags.input_types.empty() && flags.output_types.empty()) return;
  const Interface own = interface_of(blueprint);
  onnx::Model model = *blueprint.model;
  const auto convert = [](std::string_view flag, const std::vector<DType>& types, std::span<const TensorInfo> tensors,
                          const std::function<void(size_t index, DType dtype)>& change) {
    if (types.size() > 1 && types.size() != tensors.size())
      fail("{} lists {} formats: give one for all, or {}, one for each", flag, types.size(), tensors.size());
    for (size_t i = 0; !types.empty() && i < tensors.size(); ++i) {
      const DType dtype = types[types.size() == 1 ? 0 : i];
      if (dtype == tensors[i].dtype) continue;
      if (dtype == DType::kInt8)
        fail("{}: inputs and outputs cannot be int8, which would need a scale: use fp16 or uint8", flag);
      change(i, dtype);
    }
  };
  convert("--inputIOFormats", flags.input_types, own.inputs,
          [&](size_t index, DType dtype) { onnx::convert_input(model, index, {dtype}); });
  convert("--outputIOFormats", flags.output_types, own.outputs,
          [&](size_t index, DType dtype) { onnx::convert_output(model, index, dtype); });
  blueprint.model = std::make_shared<const onnx::Model>(std::move(model));
}

Tensor load_raw(const std::string& path, const std::string& name, const TensorType& type) {
  const Bytes bytes = Bytes::map_file(path);
  const auto size = static_cast<int64_t>(bytes.size());
  if (size != type.bytes() && size != 2 * type.bytes())
    fail("{} has {} bytes, but input \"{}\" is {}, which takes {}: write the values alone, as tofile() does", path,
         size, name, to_string(type), type.bytes());
  if (size != type.bytes())
    log_warning(fmt::format("{} is twice the size of {}, so only its first half is read", path, to_string(type)));
  Tensor tensor(type);
  std::copy_n(bytes.data(), type.bytes(), tensor.data());
  return tensor;
}

}  // namespace

OpenModel open_for_trtexec(const TrtexecFlags& flags) {
  for (const std::string& path : flags.plugins) {
    try {
      onnx::load_plugin(path);
    } catch (const Error& error) {
      log_warning(fmt::format("{}\nPlanish cannot use TensorRT's plugins, and goes on without this one", error.what()));
    }
  }
  const bool on_gpu = cuda_device_count() > 0;
  if (!on_gpu) log_warning("There is no NVIDIA GPU, or no driver for it: Planish runs on the CPU");
  RuntimeOptions runtime{.device = {on_gpu ? Device::Kind::kCuda : Device::Kind::kCpu, flags.device}, .tune = false};

  if (!flags.load_engine.empty()) {
    Blueprint blueprint = load_blueprint(flags.load_engine);
    if (!blueprint.is_engine) fail("{} is an ONNX model, not an engine: give it with --onnx", flags.load_engine);
    if (!flags.onnx.empty() || !flags.first_build_flag.empty())
      log_warning(fmt::format("{} has no effect with --loadEngine, nor has any flag for building",
                              flags.onnx.empty() ? flags.first_build_flag : "--onnx"));
    return {std::move(blueprint), runtime};
  }
  Blueprint blueprint = load_model_file(flags.onnx);
  onnx::require_supported(*blueprint.model);
  blueprint.options.profiles = profiles_for(flags, *blueprint.model);
  blueprint.options.workspace = flags.workspace;
  choose_precisions(flags, on_gpu, blueprint);
  convert_formats(flags, blueprint);
  runtime.tune = flags.level > 0;
  runtime.effort = flags.level < 3 ? Effort::kQuick : flags.level == 3 ? Effort::kNormal : Effort::kExhaustive;
  if (!flags.timing_cache.empty()) runtime.timing_caches = {flags.timing_cache};
  return {std::move(blueprint), runtime};
}

std::vector<Tensor> inputs_for_trtexec(const TrtexecFlags& flags, const Engine& engine) {
  const onnx::Model& model = *engine.blueprint().model;
  const std::vector<Profile>& profiles = engine.blueprint().options.profiles;
  if (flags.use_profile > 0 && flags.use_profile >= profiles.size())
    fail("--useProfile is {}, but the engine has {} profile(s)", flags.use_profile,
         std::max<size_t>(profiles.size(), 1));
  Shapes shapes = by_input(model, flags.shapes);
  if (!flags.load_engine.empty()) shapes.merge(by_input(model, flags.profiles[0].opt));
  if (!profiles.empty()) shapes.merge(Shapes(profiles[flags.use_profile].opt));
  const std::map<std::string, std::string> files = by_input(model, flags.input_files);

  std::vector<Tensor> inputs;
  for (const TensorInfo& input : engine.interface().inputs) {
    const auto given = shapes.find(input.name);
    const TensorType type{input.dtype,
                          given == shapes.end() ? engine.report().input_shapes[inputs.size()] : given->second};
    if (given == shapes.end() && type.shape != input.shape)
      log_warning(fmt::format(
          "Dynamic dimensions required for input: {}, but no shapes were provided. Automatically overriding shape "
          "to: {}. The engine takes any valid shape",
          input.name, dimensions_text(type.shape)));
    const auto file = files.find(input.name);
    inputs.push_back(file == files.end() ? generate_input(type) : load_raw(file->second, input.name, type));
  }
  return inputs;
}

}  // namespace planish::cli
