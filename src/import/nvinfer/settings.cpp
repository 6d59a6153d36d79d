#include "import/nvinfer/settings.h"

#include <algorithm>

#include "base/log.h"
#include "base/python_literal.h"
#include "base/text_file.h"

namespace planish::nvinfer {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr std::string_view kClassGroup = "class-attrs-";
constexpr std::string_view kAllClasses = "class-attrs-all";
constexpr double kLargest = 1e6;

void write_picture(Config& config, Metadata& metadata) {
  if (!config.text(kProperty, "mean-file").empty())
    config.refuse(kProperty, "mean-file", "Planish takes a mean for each channel, not a picture. Give offsets instead");
  constexpr const char* kColors[] = {"rgb", "bgr", "gray"};
  const int color = config.integer(kProperty, "model-color-format", 0, 2).value_or(0);
  metadata["planish.color"] = kColors[color];
  metadata["planish.scale"] = fmt::format("{}", config.number(kProperty, "net-scale-factor", 0, kLargest).value_or(1));
  const std::vector<double> offsets = config.numbers(kProperty, "offsets", -kLargest, kLargest);
  if (!offsets.empty() && offsets.size() != (color == 2 ? 1 : 3))
    config.refuse(kProperty, "offsets", "it takes a number for each channel, with ; between them");
  std::string mean;
  for (const double offset : offsets) mean += fmt::format("{}{}", mean.empty() ? "" : ",", offset);
  metadata["planish.mean"] = mean.empty() ? "0" : mean;
  const bool keeps_aspect = config.integer(kProperty, "maintain-aspect-ratio", 0, 1) == 1;
  const bool centred = config.integer(kProperty, "symmetric-padding", 0, 1) == 1;
  metadata["planish.resize"] = !keeps_aspect ? "stretch" : centred ? "letterbox" : "corner";
  metadata["planish.pad"] = "0";
}

struct Thresholds {
  double before = 0.2;
  double after = 0;
  double iou = 0.3;

  // A box can only lose to a better one, so a threshold after NMS does the same before it.
  double confidence() const { return std::max(before, after); }
};

// Thresholds above 1 are how people switch a class off.
Thresholds thresholds_in(Config& config, std::string_view group, Thresholds inherited) {
  const auto read = [&](std::string_view key, double fallback) {
    return std::min(config.number(group, key, 0, kLargest).value_or(fallback), 1.0);
  };
  return {read("pre-cluster-threshold", read("threshold", inherited.before)),
          read("post-cluster-threshold", inherited.after), read("nms-iou-threshold", inherited.iou)};
}

void write_thresholds(Config& config, Metadata& metadata) {
  constexpr int kNms = 2;
  constexpr int kNoClustering = 4;
  const int clustering = config.integer(kProperty, "cluster-mode", 0, kNoClustering).value_or(kNms);
  if (clustering != kNms && clustering != kNoClustering)
    notice(fmt::format("{}: Planish has no cluster-mode={}, and uses NMS instead", config.path(), clustering));
  const Thresholds all = thresholds_in(config, kAllClasses, {});
  metadata["planish.conf"] = fmt::format("{}", all.confidence());
  metadata["planish.iou"] = fmt::format("{}", clustering == kNoClustering ? 1 : all.iou);
  if (const int most = config.integer(kAllClasses, "topk", -1, INT32_MAX).value_or(0); most > 0)
    metadata["planish.max_det"] = std::to_string(most);

  std::map<int, Thresholds> classes;
  for (const std::string& group : config.groups()) {
    const double id = group.starts_with(kClassGroup) ? parse_number(group.substr(kClassGroup.size())).value_or(-1) : -1;
    if (id >= 0 && id <= kLargest) classes[static_cast<int>(id)] = thresholds_in(config, group, all);
  }
  for (const double id : config.numbers(kProperty, "filter-out-class-ids", 0, kLargest))
    classes.try_emplace(static_cast<int>(id), all).first->second.before = 1;
  const auto add = [&metadata](const std::string& key, int id, double value) {
    metadata[key] += fmt::format("{}{}:{}", metadata[key].empty() ? "" : ",", id, value);
  };
  for (const auto& [id, own] : classes) {
    if (own.confidence() != all.confidence()) add("planish.class_conf", id, own.confidence());
    if (own.iou != all.iou && clustering != kNoClustering) add("planish.class_iou", id, own.iou);
  }
}

// DeepStream-Yolo's parser reads rows of corners, score and class, which by their shape could be much else.
bool has_deepstream_yolo_rows(Config& config, const onnx::Model& model) {
  const std::string parser = config.text(kProperty, "parse-bbox-func-name");
  if (parser != "NvDsInferParseYolo" && parser != "NvDsInferParseYoloCuda") return false;
  if (model.metadata.contains("planish.head") || model.graph.outputs.size() != 1) return false;
  const std::vector<onnx::Dimension> axes = model.graph.outputs.front().shape.value_or(std::vector<onnx::Dimension>(3));
  return axes.size() == 3 && (axes[2].extent == 6 || axes[2].extent < 0);
}

}  // namespace

void write_settings(Config& config, onnx::Model& model) {
  Metadata& metadata = model.metadata;
  for (const char* key : {"planish.max_det", "planish.class_conf", "planish.class_iou"}) metadata.erase(key);
  write_picture(config, metadata);
  constexpr int kClassifier = 1;
  if (config.integer(kProperty, "network-type", 0, 100) == kClassifier)
    metadata["planish.conf"] = fmt::format("{}", config.number(kProperty, "classifier-threshold", 0, 1).value_or(0));
  else
    write_thresholds(config, metadata);
  if (has_deepstream_yolo_rows(config, model)) metadata["planish.head"] = "deepstream";
  if (const std::string labels = config.file("labelfile-path"); !labels.empty()) {
    try {
      metadata["names"] = python_list_literal(split(read_text_file(labels), "\n;"));
    } catch (const Error& error) {
      config.refuse(kProperty, "labelfile-path", error.what());
    }
  }
}

}  // namespace planish::nvinfer
