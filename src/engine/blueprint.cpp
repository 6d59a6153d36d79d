#include "engine/blueprint.h"

#include <nlohmann/json.hpp>

#include "engine/container.h"
#include "import/onnx/reader.h"
#include "import/onnx/writer.h"

namespace planish {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kWeightsLocation = "weights";

// JSON strings are UTF-8, and names from a model need not be: those are stored as arrays of bytes.
Json text_json(const std::string& text) {
  Json json = text;
  try {
    static_cast<void>(json.dump());
  } catch (const Json::type_error&) {
    json = std::vector<uint8_t>(text.begin(), text.end());
  }
  return json;
}

// Json::get() would convert any number, whether or not it fits.
template <class T>
T count_from(const Json& json, std::string_view what) {
  constexpr uint64_t kMost = std::numeric_limits<T>::max();
  if (!json.is_number_unsigned() || json.get<uint64_t>() > kMost)
    fail("{} must be a whole number from 0 to {}, not {}", what, kMost,
         json.is_number() ? json.dump() : json.type_name());
  return static_cast<T>(json.get<uint64_t>());
}

std::string text_from(const Json& json) {
  if (!json.is_array()) return json.get<std::string>();
  std::string text;
  for (const Json& byte : json) text += static_cast<char>(count_from<uint8_t>(byte, "a byte of a name"));
  return text;
}

Json section_json(const Section& section) { return {{"offset", section.offset}, {"size", section.size}}; }

Bytes section_from(const Json& json, const Container& container) {
  return container.section(
      {count_from<uint64_t>(json.at("offset"), "an offset"), count_from<uint64_t>(json.at("size"), "a size")});
}

// Null, which has no items, if the key is absent.
const Json& member(const Json& json, const char* key) {
  static const Json null;
  return json.contains(key) ? json[key] : null;
}

Json shapes_json(const std::map<std::string, Shape>& shapes) {
  Json json = Json::array();
  for (const auto& [name, shape] : shapes) json.push_back({{"input", text_json(name)}, {"shape", shape}});
  return json;
}

std::map<std::string, Shape> shapes_from(const Json& json) {
  std::map<std::string, Shape> shapes;
  for (const Json& entry : json) {
    Shape shape;
    for (const Json& extent : entry.at("shape")) shape.push_back(count_from<int64_t>(extent, "an extent"));
    shapes[text_from(entry.at("input"))] = shape;
  }
  return shapes;
}

Json names_json(const std::set<std::string>& names) {
  Json json = Json::array();
  for (const std::string& name : names) json.push_back(text_json(name));
  return json;
}

std::set<std::string> names_from(const Json& json) {
  std::set<std::string> names;
  for (const Json& name : json) names.insert(text_from(name));
  return names;
}

Precision precision_from(const Json& json) {
  const std::optional<Precision> precision = precision_named(text_from(json));
  if (!precision) fail("this release has no precision \"{}\"", text_from(json));
  return *precision;
}

TensorRange range_from(const Json& json) {
  const double largest = json.at("largest").get<double>();
  if (largest < std::numeric_limits<float>::denorm_min() || largest > std::numeric_limits<float>::max())
    fail("the range of \"{}\" must be a positive float32, not {}", text_from(json.at("tensor")), largest);
  return {static_cast<float>(largest), json.at("signed").get<bool>()};
}

Json options_json(const BuildOptions& options) {
  Json json = {{"profiles", Json::array()}};
  if (options.precision) json["precision"] = name_of(*options.precision);
  if (options.workspace) json["workspace"] = *options.workspace;
  for (const LayerPrecision& rule : options.layer_precisions)
    json["layer_precisions"].push_back({{"pattern", text_json(rule.pattern)}, {"precision", name_of(rule.precision)}});
  if (!options.overflows.results.empty()) json["wide_results"] = names_json(options.overflows.results);
  if (!options.overflows.factors.empty()) json["wide_factors"] = names_json(options.overflows.factors);
  if (!options.lifted.empty()) json["lifted"] = names_json(options.lifted);
  for (const auto& [name, range] : options.ranges)
    json["ranges"].push_back({{"tensor", text_json(name)}, {"largest", range.largest}, {"signed", range.is_signed}});
  for (const Profile& profile : options.profiles)
    json["profiles"].push_back(
        {{"min", shapes_json(profile.min)}, {"opt", shapes_json(profile.opt)}, {"max", shapes_json(profile.max)}});
  return json;
}

BuildOptions options_from(const Json& json) {
  BuildOptions options;
  if (json.contains("precision")) options.precision = precision_from(json["precision"]);
  for (const Json& rule : member(json, "layer_precisions"))
    options.layer_precisions.push_back({text_from(rule.at("pattern")), precision_from(rule.at("precision"))});
  options.overflows = {names_from(member(json, "wide_results")), names_from(member(json, "wide_factors"))};
  options.lifted = names_from(member(json, "lifted"));
  for (const Json& range : member(json, "ranges")) options.ranges[text_from(range.at("tensor"))] = range_from(range);
  if (json.contains("workspace")) options.workspace = count_from<int64_t>(json["workspace"], "the workspace");
  for (const Json& profile : member(json, "profiles"))
    options.profiles.push_back({.min = shapes_from(member(profile, "min")),
                                .opt = shapes_from(member(profile, "opt")),
                                .max = shapes_from(member(profile, "max"))});
  return options;
}

Json target_json(const TargetRecord& target, ContainerWriter& file) {
  Json binaries = Json::object();
  for (const auto& [key, binary] : target.binaries) binaries[key] = section_json(file.add(binary.span()));
  Json tactics = Json::object();
  for (const auto& [key, name] : target.tactics) tactics[key] = text_json(name);
  Json json = {
      {"kind", text_json(target.kind)}, {"name", text_json(target.name)}, {"tactics", tactics}, {"binaries", binaries}};
  if (target.cuda_major != 0) json["cuda_major"] = target.cuda_major;
  return json;
}

TargetRecord target_from(const Json& json, const Container& container) {
  TargetRecord target{.kind = text_from(json.at("kind")), .name = text_from(json.at("name"))};
  if (json.contains("cuda_major")) target.cuda_major = count_from<int>(json["cuda_major"], "cuda_major");
  for (const auto& item : member(json, "tactics").items()) target.tactics[item.key()] = text_from(item.value());
  for (const auto& item : member(json, "binaries").items())
    target.binaries[item.key()] = section_from(item.value(), container);
  return target;
}

// Writes the large tensors, one at a time and each once, then the graph that refers to them.
Json model_json(const onnx::Model& model, ContainerWriter& file) {
  Section weights = file.add({});
  std::map<Digest, onnx::ExternalPlace> places;
  const std::string graph =
      onnx::write_model(model, [&](const Constant& constant) -> std::optional<onnx::ExternalPlace> {
        if (constant.type().count() <= Constant::kEagerElements) return std::nullopt;
        if (!places.contains(constant.id())) {
          const Tensor tensor = constant.tensor();
          const Section section = file.add({tensor.data(), static_cast<size_t>(tensor.bytes())});
          places[constant.id()] = {std::string(kWeightsLocation),
                                   static_cast<int64_t>(section.offset - weights.offset)};
          weights.size = section.offset + section.size - weights.offset;
        }
        return places[constant.id()];
      });
  return {{"weights", section_json(weights)}, {"onnx", section_json(file.add(std::as_bytes(std::span(graph))))}};
}

onnx::Model model_from(const Json& json, const Container& container) {
  return onnx::read_model(section_from(json.at("onnx"), container), "its model", [&](const std::string& location) {
    if (location != kWeightsLocation) fail("it has no section \"{}\"", location);
    return section_from(json.at("weights"), container);
  });
}

Blueprint read_engine(const Container& container) {
  const Json manifest = Json::parse(container.manifest().text());
  // A later release lists here what would change the results if it were ignored.
  for (const Json& feature : member(manifest, "requires")) fail("this release lacks \"{}\"", text_from(feature));
  Blueprint blueprint{.model = std::make_shared<const onnx::Model>(model_from(manifest.at("model"), container)),
                      .options = options_from(member(manifest, "options")),
                      .is_engine = true};
  for (const Json& target : member(manifest, "targets")) blueprint.targets.push_back(target_from(target, container));
  return blueprint;
}

Blueprint load(const Bytes& bytes, const std::string& name, const onnx::ExternalData& external) {
  const std::optional<Container> container = Container::open(bytes, name);
  if (!container) return {.model = std::make_shared<const onnx::Model>(onnx::read_model(bytes, name, external))};
  std::string cause;
  try {
    return read_engine(*container);
  } catch (const Json::exception& error) {
    cause = error.what();
  } catch (const Error& error) {
    cause = error.what();
  }
  fail("cannot load the engine {}: {}. Upgrade Planish, or build the engine again with this release", name, cause);
}

}  // namespace

Blueprint load_blueprint(const std::string& path) {
  return load(onnx::map_model_file(path), path, onnx::files_beside(path));
}

Blueprint load_blueprint(const Bytes& bytes, const std::string& name, const std::string& path) {
  return load(bytes, name, path.empty() ? onnx::ExternalData() : onnx::files_beside(path));
}

void save_blueprint(const Blueprint& blueprint, const std::string& path) {
  AtomicFile file(path);
  write_blueprint(blueprint, [&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
}

void write_blueprint(const Blueprint& blueprint, const ByteSink& sink) {
  ContainerWriter file(sink);
  Json manifest = {{"planish", PLANISH_VERSION},
                   {"model", model_json(*blueprint.model, file)},
                   {"options", options_json(blueprint.options)},
                   {"targets", Json::array()}};
  for (const TargetRecord& target : blueprint.targets) manifest["targets"].push_back(target_json(target, file));
  file.finish(manifest.dump());
}

}  // namespace planish
