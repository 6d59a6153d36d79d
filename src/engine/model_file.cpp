#include "engine/model_file.h"

#include <algorithm>
#include <filesystem>

#include "base/log.h"
#include "base/text_file.h"
#include "engine/calibration_cache.h"
#include "engine/container.h"
#include "import/darknet/network.h"
#include "import/nvinfer/settings.h"
#include "import/onnx/graph_error.h"
#include "import/onnx/reader.h"

namespace planish {
namespace {

using nvinfer::kProperty;

constexpr size_t kLongestText = 16 << 20;  // A longer file is no config, and is not searched.
constexpr int kMaxBatch = 1024;            // nvinfer's own limit.
constexpr int kMaxSide = 16384;

Blueprint load_darknet(const std::string& cfg, const std::string& weights) {
  return {.model = std::make_shared<const onnx::Model>(darknet::read_model(cfg, weights))};
}

Blueprint load_binary(const std::string& path, const std::string& weights) {
  if (!weights.empty()) fail("--weights goes with a Darknet cfg, and {} is not one", path);
  if (lower_case(path).ends_with(".weights") && Bytes::map_file(path).size() > 0)
    fail("{} holds only weights. Give the network's cfg as the model, and this file with --weights", path);
  return load_blueprint(path);
}

// The engine is the last choice: in a config that DeepStream has run, it is TensorRT's.
std::string_view model_key(nvinfer::Config& config) {
  for (const std::string_view key : {"onnx-file", "custom-network-config", "model-engine-file"})
    if (!config.file(key).empty()) return key;
  fail(
      "{} names no model that Planish reads. It needs onnx-file, or custom-network-config and model-file for Darknet. "
      "Caffe, UFF and TAO's .etlt models must be exported to ONNX",
      config.path());
}

Blueprint load_named_model(nvinfer::Config& config, const std::string& weights) {
  const std::string_view key = model_key(config);
  try {
    if (key != "custom-network-config") return load_binary(config.file(key), weights);
    return load_darknet(config.file(key), weights.empty() ? config.file("model-file") : weights);
  } catch (const Error& error) {
    config.refuse(kProperty, key, error.what());
  }
}

// Where the model leaves its input open, batch-size and infer-dims give the shape to tune at.
void choose_shape(nvinfer::Config& config, Blueprint& blueprint) {
  const int batch = config.integer(kProperty, "batch-size", 1, kMaxBatch).value_or(1);
  const std::vector<double> extents = config.numbers(kProperty, "infer-dims", 1, kMaxSide);
  if (!extents.empty() && extents.size() != 3) config.refuse(kProperty, "infer-dims", "it takes channels;height;width");
  if (blueprint.is_engine || blueprint.model->graph.inputs.empty()) return;
  const onnx::ValueInfo& input = blueprint.model->graph.inputs.front();
  Shape declared;
  for (const onnx::Dimension& axis : input.shape.value_or(std::vector<onnx::Dimension>()))
    declared.push_back(axis.extent);
  if (declared.size() != 4) return;
  Shape wanted = {batch, -1, -1, -1};
  std::ranges::copy(extents, wanted.begin() + 1);
  if (declared[3] == wanted[1] && declared[1] != wanted[1])  // Channels last.
    std::rotate(wanted.begin() + 1, wanted.begin() + 2, wanted.end());
  for (size_t axis = 0; axis < wanted.size(); ++axis)
    if (declared[axis] >= 0) wanted[axis] = declared[axis];
  if (wanted != declared && std::ranges::min(wanted) > 0)
    blueprint.options.profiles = {{.opt = {{input.name, wanted}}}};
}

void choose_precision(nvinfer::Config& config, Blueprint& blueprint) {
  constexpr int kInt8 = 1;  // 0 is FP32, 2 is FP16, and 3 the fastest.
  const std::optional<int> mode = config.integer(kProperty, "network-mode", 0, 3);
  if (!mode || blueprint.is_engine) return;
  blueprint.options.precision = mode == 0 ? Precision::kFp32 : Precision::kFp16;
  if (mode != kInt8) return;
  // The table may be yet to be made, or have the names of TensorRT's own layers. The config still runs.
  try {
    if (const std::string table = config.file("int8-calib-file"); !onnx::is_quantized(blueprint.model->graph)) {
      if (table.empty()) fail("there is no int8-calib-file");
      blueprint.options.ranges = read_calibration_cache(table, *blueprint.model);
    }
    blueprint.options.precision = Precision::kInt8;
  } catch (const Error& error) {
    notice(
        fmt::format("{}: network-mode=1 is taken as fp16: {}. `planish build --precision int8 --calib DIR` calibrates",
                    config.path(), error.what()));
  }
}

Blueprint load_nvinfer(const std::string& path, const std::string& weights) {
  nvinfer::Config config(path);
  Blueprint blueprint = load_named_model(config, weights);
  onnx::Model model = *blueprint.model;
  nvinfer::write_settings(config, model);
  blueprint.model = std::make_shared<const onnx::Model>(std::move(model));
  choose_shape(config, blueprint);
  choose_precision(config, blueprint);
  config.report_unread();
  return blueprint;
}

}  // namespace

ModelFile kind_of_model_file(const std::string& path) {
  const Bytes bytes = onnx::map_model_file(path);
  const std::optional<std::string> text = bytes.size() > kLongestText ? std::nullopt : decode_text(bytes.text());
  if (text && nvinfer::is_config(*text)) return ModelFile::kNvinfer;
  return text && darknet::is_cfg(*text, path) ? ModelFile::kDarknet : ModelFile::kOnnxOrEngine;
}

Blueprint load_model_file(const std::string& path, const std::string& weights) {
  const ModelFile kind = kind_of_model_file(path);
  if (kind == ModelFile::kOnnxOrEngine) return load_binary(path, weights);
  return kind == ModelFile::kDarknet ? load_darknet(path, weights) : load_nvinfer(path, weights);
}

std::vector<std::string> files_of_model(const std::string& path, const std::string& weights) {
  std::vector<std::string> files = {path, weights};
  const ModelFile kind = kind_of_model_file(path);
  if (kind == ModelFile::kDarknet) {
    files.insert(files.end(), {darknet::weights_beside(path), darknet::names_beside(path)});
  } else if (kind == ModelFile::kNvinfer) {
    nvinfer::Config config(path);
    files.insert(files.end(), {config.file("model-file"), config.file("labelfile-path")});
    for (const std::string& file : files_of_model(config.file(model_key(config)), "")) files.push_back(file);
  } else if (const Bytes bytes = Bytes::map_file(path); !Container::open(bytes, path)) {
    const onnx::ExternalData beside = onnx::files_beside(path);
    try {
      onnx::read_model(bytes, path, [&](const std::string& location) {
        files.push_back(std::filesystem::path(path).parent_path() / location);
        return beside(location);
      });
    } catch (const onnx::GraphError&) {  // It can still be drawn.
    }
  }
  return files;
}

void require_writable(const std::string& output, std::span<const std::string> model_files) {
  for (const std::string& file : model_files)
    if (std::error_code error; std::filesystem::equivalent(output, file, error))
      fail("the output {} is a file of the model itself. Give another path", output);
  const AtomicFile trial(output);
}

}  // namespace planish
