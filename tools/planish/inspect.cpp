// planish inspect: what a model or an engine holds. It compiles nothing and needs no device.
#include "base/log.h"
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

Json description_json(const Blueprint& blueprint, const Interface& interface) {
  const onnx::Model& model = *blueprint.model;
  Json opsets = Json::object();
  for (const auto& [domain, version] : model.opsets) opsets[domain_name(domain)] = version;
  Json result = {{"inputs", tensors_json(interface.inputs)},
                 {"outputs", tensors_json(interface.outputs)},
                 {"format", blueprint.is_engine ? "engine" : "onnx"},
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

int inspect(const CommonFlags& common) {
  const Blueprint blueprint = load_blueprint(common.model);
  const onnx::Model& model = *blueprint.model;
  const Interface interface = interface_at(common, blueprint);
  if (common.json)
    print_json(description_json(blueprint, interface));
  else
    print(section(common.model + (blueprint.is_engine ? ": an engine" : ": an ONNX model"), model_rows(model)) +
          section("Inputs", tensor_rows(interface.inputs)) + section("Outputs", tensor_rows(interface.outputs)) +
          section("Metadata", metadata_rows(model)) + (blueprint.is_engine ? engine_text(blueprint) : ""));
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
