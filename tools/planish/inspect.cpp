// planish inspect: what a model or an engine holds. It compiles no kernel and needs no GPU.
#include "base/log.h"
#include "import/darknet/network.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/json.h"
#include "planish/summary.h"
#include "planish/targets.h"
#include "planish/text.h"
#include "planish/valid_sizes.h"

namespace planish::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t kLongestValue = 100;  // Of metadata, in the text.

// Applies the flags. With --shape, the inputs and outputs at just that shape, which must be valid.
Interface interface_at(const CommonFlags& flags, Blueprint& blueprint) {
  apply_flags(flags, blueprint);
  return flags.profiles[0].opt.empty() ? interface_of(blueprint) : interface_at_opt(blueprint);
}

// What Planish would make of the model, at the shapes that it would be tuned at.
struct Outlook {
  view::Trace trace;
  std::vector<ValidSizes> sizes;
  std::optional<Cost> cost;  // Unset if it has a problem.
};

Outlook outlook_of(const CommonFlags& flags, const Blueprint& blueprint) {
  Outlook outlook{view::trace_model(blueprint)};
  if (!outlook.trace.problem.empty()) {
    if (flags.json) notice(outlook.trace.problem);
    return outlook;
  }
  outlook.sizes = find_valid_sizes(blueprint, outlook.trace.input_types());
  outlook.cost = cost_of(blueprint, outlook.trace, flags.runtime);
  return outlook;
}

Json outlook_json(const onnx::Model& model, const Outlook& outlook) {
  Json sizes = Json::array(), fallbacks = Json::array();
  for (const ValidSizes& valid : outlook.sizes) {
    Json axes = Json::array();
    for (const auto& [input, axis] : valid.axes)
      axes.push_back({{"input", model.graph.inputs[input].name}, {"axis", axis}});
    sizes.push_back({{"name", valid.name},
                     {"axes", axes},
                     {"min", valid.least},
                     {"max", valid.most ? Json(*valid.most) : Json()},
                     {"step", valid.step}});
  }
  for (const LayerInfo& layer : outlook.cost.value_or(Cost()).fallbacks)
    fallbacks.push_back({{"op", layer.op}, {"output", layer.shape}, {"nodes", layer.nodes}});
  Json shapes = Json::object();
  for (size_t i = 0; i < outlook.trace.inputs.size(); ++i)
    shapes[model.graph.inputs[i].name] = outlook.trace.inputs[i].type.shape;
  const Parameters parameters = parameters_of(model.graph);
  return {{"parameters", parameters.count},
          {"parameter_bytes", parameters.bytes},
          {"valid_sizes", sizes},
          {"at_shapes", shapes},
          {"flops", outlook.cost && outlook.trace.stopped.empty() ? Json(outlook.cost->flops) : Json()},
          {"fallbacks", fallbacks},
          {"problem", outlook.cost ? Json() : Json(outlook.trace.problem)}};
}

Json description_json(const Blueprint& blueprint, const Interface& interface, const Outlook& outlook,
                      std::string_view format) {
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
  result.update(outlook_json(model, outlook));
  if (!blueprint.is_engine) return result;

  const std::optional<Precision> precision = blueprint.options.precision;
  Json profiles = Json::array();
  for (const Profile& profile : blueprint.options.profiles)
    profiles.push_back({{"min", profile.min}, {"opt", profile.opt}, {"max", profile.max}});
  result["options"] = {{"precision", precision ? Json(name_of(*precision)) : Json()}, {"profiles", profiles}};
  Json& targets = result["targets"] = Json::array();
  for (const TargetRecord& target : blueprint.targets) targets.push_back(target_json(target));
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

Rows size_rows(const onnx::Model& model, std::span<const ValidSizes> sizes) {
  Rows rows;
  for (const ValidSizes& valid : sizes) {
    std::string extents = valid.most == valid.least ? fmt::format("only {}", valid.least)
                          : valid.most              ? fmt::format("{} to {}", valid.least, *valid.most)
                                                    : fmt::format("{} or more", valid.least);
    if (valid.step > 1) extents += fmt::format(", in steps of {}", valid.step);
    std::string axes;
    for (const auto& [input, axis] : valid.axes)
      axes += fmt::format("{}{}[{}]", axes.empty() ? "" : " = ", model.graph.inputs[input].name, axis);
    rows.push_back({axes, valid.name, extents});
  }
  return rows;
}

// The commonest first, down the columns.
std::string ops_text(const onnx::Model& model) {
  constexpr size_t kColumns = 4;
  const auto ops = commonest_ops(model);
  Rows rows((ops.size() + kColumns - 1) / kColumns);
  for (size_t i = 0; i < ops.size(); ++i)
    rows[i % rows.size()].insert(rows[i % rows.size()].end(), {std::to_string(ops[i].second), ops[i].first + "  "});
  return rows.empty() ? "" : "Operators\n" + table_text("><><><><", rows);
}

std::string verdict_text(const Outlook& outlook) {
  constexpr size_t kMostListed = 10;
  if (!outlook.cost) {
    std::string text = "Planish would refuse it\n  ";
    for (const char letter : outlook.trace.problem) text += letter == '\n' ? "\n  " : std::string(1, letter);
    return text + "\n  `planish view` draws it, with the fault marked.\n";
  }
  const std::vector<LayerInfo>& slow = outlook.cost->fallbacks;
  Rows rows;
  for (size_t i = 0; i < std::min(slow.size(), kMostListed); ++i)
    rows.push_back({slow[i].op, slow[i].shape, nodes_text(slow[i])});
  if (slow.size() > kMostListed) rows.push_back({"...", "", "`planish bench --profile` times them all"});
  return fmt::format("On {}, {} would run on the slow reference{}\n{}", outlook.cost->device,
                     slow.empty() ? "nothing" : count_text(std::ssize(slow), "layer"),
                     outlook.trace.stopped.empty() ? "" : ", as far as generated inputs lead", table_text("<<<", rows));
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

std::string description_text(const std::string& title, Rows about, const onnx::Model& model, const Interface& interface,
                             const Outlook& outlook) {
  const view::Trace& trace = outlook.trace;
  std::ranges::copy(model_rows(model), std::back_inserter(about));
  if (outlook.cost && trace.stopped.empty()) {
    std::vector<Shape> shapes;
    shapes.reserve(trace.inputs.size());
    for (const onnx::InputSpec& input : trace.inputs) shapes.push_back(input.type.shape);
    about.push_back({"FLOPs", fmt::format("{} for {}", magnitude_text(outlook.cost->flops),
                                          shapes_text(interface.inputs, shapes))});
  }
  const std::string sizes = trace.asker.empty()
                                ? "Valid sizes, by trial"
                                : fmt::format("Valid sizes, by trial up to where \"{}\" needs data", trace.asker);
  return section(title, about) + section("Inputs", tensor_rows(interface.inputs)) +
         section("Outputs", tensor_rows(interface.outputs)) + section(sizes, size_rows(model, outlook.sizes)) +
         ops_text(model) + section("Metadata", metadata_rows(model));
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
    targets.push_back({target.kind, target.name, holdings_text(target)});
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
  const std::string title = common.model + ": a Darknet cfg";
  const Rows about = {{"Weights", weights.empty() ? "none" : weights}};
  std::string text = section(title, about);
  if (network.problem.empty()) {
    Blueprint blueprint{.model = std::make_shared<const onnx::Model>(std::move(network.model))};
    const Interface interface = interface_at(common, blueprint);
    const Outlook outlook = outlook_of(common, blueprint);
    json = description_json(blueprint, interface, outlook, "darknet");
    text = description_text(title, about, *blueprint.model, interface, outlook) + verdict_text(outlook);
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
  Blueprint flagged = blueprint;
  const Interface interface = interface_at(common, flagged);
  const Outlook outlook = outlook_of(common, flagged);
  if (common.json)
    print_json(description_json(blueprint, interface, outlook, format));
  else
    print(description_text(common.model + title, {}, *blueprint.model, interface, outlook) +
          (blueprint.is_engine ? engine_text(blueprint) : "") + verdict_text(outlook));
  return kDone;
}

}  // namespace

Action inspect_command(Grammar& /*grammar*/) { return inspect; }

}  // namespace planish::cli
