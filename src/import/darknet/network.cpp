#include "import/darknet/network.h"

#include <algorithm>
#include <filesystem>

#include "base/python_literal.h"
#include "base/text_file.h"
#include "import/darknet/sections.h"
#include "import/onnx/graph_error.h"

namespace planish::darknet {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kOpset = 20;
constexpr int64_t kIrVersion = 9;
constexpr size_t kMaxLayers = 20'000;

struct Kind {
  std::string_view name;
  Map (*translate)(Builder& b, const Options& options);
  std::string_view short_name;
};

constexpr Kind kKinds[] = {
    {"convolutional", convolutional, "conv"},
    {"deconvolutional", deconvolutional, "deconv"},
    {"connected", connected, "conn"},
    {"batchnorm", batchnorm},
    {"implicit", implicit},
    {"implicit_add", implicit},
    {"implicit_mul", implicit},
    {"maxpool", maxpool, "max"},
    {"avgpool", avgpool, "avg"},
    {"local_avgpool", local_avgpool, "local_avg"},
    {"upsample", upsample},
    {"reorg", reorg},
    {"reorg3d", reorg3d},
    {"activation", activation},
    {"softmax", softmax, "soft"},
    {"dropout", pass_through},
    {"cost", pass_through},
    {"empty", pass_through, "silence"},
    {"route", route},
    {"shortcut", shortcut},
    {"scale_channels", scale_channels},
    {"sam", sam},
    {"shift_channels", shift_channels},
    {"control_channels", control_channels},
    {"yolo", yolo},
    {"region", region},
};

// These change what a layer computes or where its weights lie. All other unknown keys are for training.
constexpr std::string_view kRefusedFlags[] = {"antialiasing", "xnor",     "binary",         "coordconv",
                                              "flipped",      "dontload", "dontloadscales", "maxpool_zero_nonmax",
                                              "spatial",      "axis"};

const Kind& kind_of(const IniSection& section) {
  std::string known;
  for (const Kind& kind : kKinds) {
    if (kind.name == section.name || kind.short_name == section.name) return kind;
    known += fmt::format(" {}", kind.name);
  }
  fail("Planish has no such layer. It reads:{}", known);
}

void translate_layer(Builder& b, const IniSection& section) {
  const Kind& kind = kind_of(section);
  const Options options(section);
  for (const std::string_view key : kRefusedFlags)
    if (options.flag(key)) fail("Planish lacks {}={}, and would give other results without it", key, options.text(key));
  if (options.has("tree")) fail("Planish lacks tree=, the hierarchy of classes");
  b.begin(kind.name, section.line);
  b.end(kind.translate(b, options));
}

Chw picture_of(const IniSection& net) {
  if (net.name != "net" && net.name != "network") fail("a cfg must begin with [net]");
  const Options options(net);
  for (const std::string_view key : {"width", "height", "channels"})
    if (!options.has(key)) fail("it needs {}=, as Planish reads only networks that take a picture", key);
  const Chw picture = {options.integer("channels", 0), options.integer("height", 0), options.integer("width", 0)};
  if (picture.count() > INT32_MAX) fail("a picture of {} has more than {} values", to_string(picture), INT32_MAX);
  return picture;
}

onnx::ValueInfo declare(const std::string& name, const Shape& extents) {
  std::vector<onnx::Dimension> shape = {{.symbol = "batch"}};
  for (const int64_t extent : extents) shape.push_back({extent});
  return {name, DType::kFloat32, shape};
}

void add_interface(Builder& b, onnx::Graph& graph) {
  const Map& last = b.output_of(b.index() - 1);
  const Heads& heads = b.heads;
  const Name result = heads.tables.empty() ? last.name : b.concat(heads.tables, 1);
  graph.nodes.push_back({"output", "Identity", "", {result}, {"output"}});
  const auto extents = [](Chw shape) { return Shape{shape.channels, shape.height, shape.width}; };
  graph.inputs = {declare(b.picture().name, extents(b.picture().shape))};
  graph.outputs = {
      declare("output", heads.tables.empty() ? extents(last.shape) : Shape{heads.boxes, 5 + heads.classes})};
}

// How `detect` is to treat the model.
std::map<std::string, std::string> metadata_for(const Builder& b, bool letterbox, const std::string& cfg) {
  std::map<std::string, std::string> metadata = {{"planish.resize", letterbox ? "letterbox" : "stretch"}};
  if (letterbox) metadata["planish.pad"] = "127.5";
  if (b.picture().shape.channels == 1) metadata["planish.color"] = "gray";
  if (!b.heads.tables.empty()) metadata["planish.head"] = "yolov5";
  if (const std::string names = names_beside(cfg); !names.empty())
    metadata["names"] = python_list_literal(split(read_text_file(names), "\n"));
  return metadata;
}

std::string file_beside(const std::string& cfg, const char* extension) {
  const fs::path file = fs::path(cfg).replace_extension(extension);
  std::error_code ignored;
  return fs::exists(file, ignored) ? file : "";
}

void translate(const std::string& cfg, const std::string& weights_path, Network& network) {
  const std::vector<IniSection> sections = parse_ini(read_text_file(cfg), cfg);
  if (sections.size() < 2) fail("{} has no layers: a cfg is a [net] section and then one for each layer", cfg);
  if (sections.size() > kMaxLayers + 1) fail("{} has more than {} layers", cfg, kMaxLayers);
  Weights weights = weights_path.empty() ? Weights() : Weights(weights_path);
  std::optional<Builder> b;
  bool letterbox = false;
  for (const IniSection& section : sections) {
    try {
      if (b) {
        translate_layer(*b, section);
      } else {
        b.emplace(network, weights, picture_of(section));
        letterbox = Options(section).flag("letter_box");
      }
    } catch (const Error& error) {
      const int64_t index = &section - sections.data() - 1;
      if (index >= 0)
        network.faulty = index < network.layers.size() ? network.layers[index] : Layer{section.name, section.line};
      network.layers.resize(std::max<int64_t>(index, 0));
      fail("{}, line {}: {}[{:.80}]: {}", cfg, section.line, index < 0 ? "" : fmt::format("layer {} ", index),
           section.name, error.what());
    }
  }
  PLANISH_ASSERT(b);
  weights.require_all_taken(network.layers, b->heads.classes, b->heads.weights_per_class);
  onnx::Model& model = network.model;
  add_interface(*b, model.graph);
  model.graph.name = "darknet";
  model.producer = "darknet";
  model.opsets[""] = kOpset;
  model.ir_version = kIrVersion;
  model.metadata = metadata_for(*b, letterbox, cfg);
}

}  // namespace

std::string to_string(const Chw& shape) { return fmt::format("{}x{}x{}", shape.channels, shape.height, shape.width); }

bool is_cfg(std::string_view text, const std::string& path) {
  return has_ini_section(text, "net") || has_ini_section(text, "network") || lower_case(path).ends_with(".cfg");
}

std::string weights_beside(const std::string& cfg) { return file_beside(cfg, ".weights"); }
std::string names_beside(const std::string& cfg) { return file_beside(cfg, ".names"); }

Network read_network(const std::string& cfg, const std::string& weights) {
  Network network;
  try {
    translate(cfg, weights, network);
  } catch (const Error& error) {
    network.problem = error.what();
  }
  return network;
}

onnx::Model read_model(const std::string& cfg, const std::string& weights) {
  const std::string file = weights.empty() ? weights_beside(cfg) : weights;
  Network network = read_network(cfg, file);
  if (network.faulty) throw onnx::GraphError(network.problem);
  if (!network.problem.empty()) fail("{}", network.problem);
  if (file.empty())
    fail("{} needs its weights: there is no {}.weights beside it, so name the file with --weights", cfg,
         fs::path(cfg).stem().string());
  return std::move(network.model);
}

}  // namespace planish::darknet
