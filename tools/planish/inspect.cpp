// planish inspect: what a model or an engine holds. It compiles nothing and needs no device.
#include "base/log.h"
#include "import/darknet/network.h"
#include "import/onnx/lower.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/text.h"

namespace planish::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kLongestValue = 100;  // Of metadata, in the text.

// With --shape, the inputs and outputs at just that shape, which must be valid.
Interface interface_at(const CommonFlags& flags, Blueprint blueprint) {
  apply_flags(flags, blueprint);
  return flags.profiles[0].opt.empty() ? interface_of(blueprint) : interface_at_opt(blueprint);
}

std::string domain_name(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

std::map<std::string, int64_t> op_counts(const onnx::Model& model) {
  std::map<std::string, int64_t> counts;
  for (const onnx::Node& node : model.graph.nodes)
    ++counts[(node.domain.empty() ? "" : node.domain + ".") + node.op_type];
  return counts;
}

int64_t kernel_bytes(const TargetRecord& target) {
  int64_t bytes = 0;
  for (const auto& [digest, binary] : target.binaries) bytes += static_cast<int64_t>(binary.size());
  return bytes;
}

Json description_json(const Blueprint& blueprint, const Interface& interface, std::string_view format) {
  const onnx::Model& model = *blueprint.model;
  Json opsets = Json::object();
  for (const auto& [domain, version] : model.opsets) opsets[domain_name(domain)] = version;
  Json result = {{"inputs", tensors_json(interface.inputs)},
                 {"outputs", tensors_json(interface.outputs)},
                 {"format", format},
                 {"producer", model.producer},
                 {"opsets", opsets},
                 {"node_count", model.graph.nodes.size()},
                 {"ops", op_counts(model)},
                 {"metadata", model.metadata}};
  if (!blueprint.is_engine) return result;

  const std::optional<Precision> precision = blueprint.options.precision;
  Json profiles = Json::array();
  for (const Profile& profile : blueprint.options.profiles)
    profiles.push_back({{"min", profile.min}, {"opt", profile.opt}, {"max", profile.max}});
  result["options"] = {{"precision", precision ? Json(name_of(*precision)) : Json()}, {"profiles", profiles}};
  Json& targets = result["targets"] = Json::array();
  for (const TargetRecord& target : blueprint.targets)
    targets.push_back({{"kind", target.kind},
                       {"name", target.name},
                       {"tactic_count", target.tactics.size()},
                       {"kernel_count", target.binaries.size()},
                       {"kernel_bytes", kernel_bytes(target)}});
  return result;
}

std::string section(std::string_view title, const Rows& rows) {
  return rows.empty() ? "" : fmt::format("{}\n{}", title, table_text("<<<", rows));
}

Rows tensor_rows(std::span<const TensorInfo> tensors) {
  Rows rows;
  for (const TensorInfo& tensor : tensors) {
    std::string extents;
    for (const int64_t extent : tensor.shape)
      extents += (extents.empty() ? "" : ",") + (extent < 0 ? "?" : std::to_string(extent));
    rows.push_back({tensor.name, fmt::format("{}[{}]", name_of(tensor.dtype), extents)});
  }
  return rows;
}

Rows model_rows(const onnx::Model& model) {
  std::string opsets;
  for (const auto& [domain, version] : model.opsets)
    opsets += fmt::format("{}{} {}", opsets.empty() ? "" : ", ", domain_name(domain), version);
  std::string ops;
  for (const auto& [op, count] : op_counts(model)) ops += fmt::format("{} {} {}", ops.empty() ? ":" : ",", count, op);
  return {{"Producer", model.producer}, {"Opsets", opsets}, {"Nodes", std::to_string(model.graph.nodes.size()) + ops}};
}

Rows metadata_rows(const onnx::Model& model) {
  Rows rows;
  for (const auto& [key, value] : model.metadata) {
    size_t end = std::min({value.size(), value.find('\n'), kLongestValue});
    while (end > 0 && (value[end] & 0xc0) == 0x80) --end;  // Not inside a character.
    rows.push_back({key, value.substr(0, end) + (end < value.size() ? "..." : "")});
  }
  return rows;
}

std::string interface_text(const onnx::Model& model, const Interface& interface) {
  return section("Inputs", tensor_rows(interface.inputs)) + section("Outputs", tensor_rows(interface.outputs)) +
         section("Metadata", metadata_rows(model));
}

std::string engine_text(const Blueprint& blueprint) {
  const std::optional<Precision> precision = blueprint.options.precision;
  Rows options = {{"--precision", precision ? std::string(name_of(*precision)) : "the model's own"}};
  const auto add_shapes = [&options](const std::string& flag, const Shapes& shapes) {
    for (const auto& [name, shape] : shapes) options.push_back({flag, name + " " + to_string(shape)});
  };
  for (const Profile& profile : blueprint.options.profiles) {
    add_shapes("--min-shape", profile.min);
    add_shapes("--shape", profile.opt);
    add_shapes("--max-shape", profile.max);
  }
  Rows targets;
  for (const TargetRecord& target : blueprint.targets)
    targets.push_back(
        {target.kind, target.name,
         fmt::format("{}, {} ({})", count_text(std::ssize(target.tactics), "tactic"),
                     count_text(std::ssize(target.binaries), "compiled kernel"), size_text(kernel_bytes(target)))});
  return section("Options", options) + section("Targets", targets);
}

Json layers_json(std::span<const darknet::Layer> layers) {
  Json list = Json::array();
  for (const darknet::Layer& layer : layers)
    list.push_back({{"index", list.size()},
                    {"line", layer.line},
                    {"type", layer.type},
                    {"detail", layer.detail},
                    {"from", layer.sources},
                    {"shape", {layer.shape.channels, layer.shape.height, layer.shape.width}},
                    {"weights", layer.weights},
                    {"total_weights", layer.total_weights}});
  return list;
}

std::string layers_text(std::span<const darknet::Layer> layers) {
  Rows rows = {{"Layer", "Line", "Type", "From", "", "Output", "Weights", "In all"}};
  for (const darknet::Layer& layer : layers) {
    const int index = static_cast<int>(rows.size()) - 1;
    std::string from;  // Only where that is not just the layer before.
    if (layer.sources != std::vector{index - 1})
      for (const int source : layer.sources) from += fmt::format("{}{}", from.empty() ? "" : ",", source);
    rows.push_back({std::to_string(index), std::to_string(layer.line), layer.type, from, layer.detail,
                    to_string(layer.shape), layer.weights == 0 ? "" : std::to_string(layer.weights),
                    std::to_string(layer.total_weights)});
  }
  return layers.empty() ? "" : "Layers\n" + table_text(">><<<>>>", rows);
}

// It needs no weights. Of a faulty pair, the layers up to the fault are listed before the error.
int inspect_darknet(const CommonFlags& common) {
  const std::string weights = common.weights.empty() ? darknet::weights_beside(common.model) : common.weights;
  darknet::Network network = darknet::read_network(common.model, weights);
  Json json = {{"format", "darknet"}};
  std::string text = section(common.model + ": a Darknet cfg", {{"Weights", weights.empty() ? "none" : weights}});
  if (network.problem.empty()) {
    const Blueprint blueprint{.model = std::make_shared<const onnx::Model>(std::move(network.model))};
    const Interface interface = interface_at(common, blueprint);
    json = description_json(blueprint, interface, "darknet");
    text += interface_text(*blueprint.model, interface);
  }
  json["weights"] = weights.empty() ? Json() : Json(weights);
  json["layers"] = layers_json(network.layers);
  if (common.json)
    print_json(json);
  else
    print(text + layers_text(network.layers));
  if (!network.problem.empty()) fail("{}", network.problem);
  return kDone;
}

int inspect(const CommonFlags& common) {
  const ModelFile kind = kind_of_model_file(common.model);
  if (kind == ModelFile::kDarknet) return inspect_darknet(common);
  const Blueprint blueprint = load_model_file(common.model, common.weights);
  const auto [format, title] = kind == ModelFile::kNvinfer ? std::pair("nvinfer", ": an nvinfer config")
                               : blueprint.is_engine       ? std::pair("engine", ": an engine")
                                                           : std::pair("onnx", ": an ONNX model");
  const onnx::Model& model = *blueprint.model;
  const Interface interface = interface_at(common, blueprint);
  if (common.json)
    print_json(description_json(blueprint, interface, format));
  else
    print(section(common.model + title, model_rows(model)) + interface_text(model, interface) +
          (blueprint.is_engine ? engine_text(blueprint) : ""));
  try {
    onnx::require_supported(model);
  } catch (const Error& error) {  // A model that cannot be built is the one that people most need to look into.
    notice(error.what());
  }
  return kDone;
}

}  // namespace

Action inspect_command(Grammar& /*grammar*/) { return inspect; }

}  // namespace planish::cli
