#include "vision/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/python_literal.h"
#include "base/text_file.h"

namespace planish::vision {
namespace {

constexpr double kHuge = 1e30;

class Keys {
 public:
  explicit Keys(const Metadata& metadata) : metadata_(metadata) {}

  std::string_view text(const std::string& key) const {
    const auto entry = metadata_.find(key);
    return entry == metadata_.end() ? "" : trimmed(entry->second);
  }

  template <class T>
  std::optional<T> number(const std::string& key, double least, double most) const {
    return text(key).empty() ? std::nullopt : std::optional(static_cast<T>(parse(key, text(key), least, most)));
  }

  std::vector<float> per_channel(const std::string& key) const {
    std::vector<float> numbers;
    for (const std::string_view piece : split(text(key), ",")) numbers.push_back(parse(key, piece, -kHuge, kHuge));
    if (numbers.size() == 2 || numbers.size() > 3) refuse(key, "one number, or three");
    return numbers;
  }

  std::map<std::string, float> per_class(const std::string& key) const {
    std::map<std::string, float> numbers;
    for (const std::string_view piece : split(text(key), ",")) {
      const size_t colon = piece.rfind(':');
      if (colon == std::string_view::npos) refuse(key, "classes with a number each, as in 0:0.4,2:0.6");
      numbers[std::string(piece.substr(0, colon))] = parse(key, piece.substr(colon + 1), 0, 1);
    }
    return numbers;
  }

  template <class T, size_t kCount>
  std::optional<T> word(const std::string& key, const Word<T> (&words)[kCount]) const {
    std::string choices;
    for (const auto& [name, value] : words) {
      if (name == text(key)) return value;
      choices += fmt::format(" {}", name);
    }
    if (!text(key).empty()) refuse(key, "one of" + choices);
    return std::nullopt;
  }

 private:
  void refuse(const std::string& key, std::string_view wanted) const {
    fail("the model's metadata has {} = \"{}\", which must be {}", key, text(key), wanted);
  }

  float parse(const std::string& key, std::string_view piece, double least, double most) const {
    const double value = parse_number(trimmed(piece)).value_or(2 * kHuge);
    if (value < least || value > most) refuse(key, fmt::format("from {} to {}", least, most));
    return static_cast<float>(value);
  }

  const Metadata& metadata_;
};

template <class T, size_t kCount>
std::string word_for(T value, const Word<T> (&words)[kCount]) {
  const auto* word = std::ranges::find(words, value, &Word<T>::second);
  return word == std::end(words) ? "" : std::string(word->first);
}

}  // namespace

DetectOptions options_in(const Metadata& metadata) {
  const Keys keys(metadata);
  DetectOptions options{.confidence = keys.number<float>("planish.conf", 0, 1),
                        .iou = keys.number<float>("planish.iou", 0, 1),
                        .class_confidence = keys.per_class("planish.class_conf"),
                        .class_iou = keys.per_class("planish.class_iou"),
                        .max_detections = keys.number<int>("planish.max_det", 1, onnx::Tail::kMostDetections),
                        .fit = keys.word("planish.resize", kFitWords),
                        .pad = keys.number<float>("planish.pad", 0, 255),
                        .colour = keys.word("planish.color", kColourWords),
                        .mean = keys.per_channel("planish.mean"),
                        .scale = keys.per_channel("planish.scale"),
                        .head = std::string(keys.text("planish.head")),
                        .names = parse_names_literal(keys.text("names"))};
  if (options.names.empty() && !keys.text("names").empty())
    notice("the class names in the model's metadata are not readable; pass --names");
  for (const auto& [name, task] : kTaskWords)
    if (name == keys.text("task")) options.task = task;
  for (const PythonLiteral& item : parse_python_literal(keys.text("kpt_shape")).value_or(PythonLiteral()).items)
    options.keypoints.push_back(static_cast<int>(std::clamp<int64_t>(item.integer().value_or(0), 0, INT16_MAX)));
  return options;
}

void store_preprocessing(const DetectOptions& options, Metadata& metadata) {
  if (options.fit) metadata["planish.resize"] = word_for(*options.fit, kFitWords);
  if (options.pad) metadata["planish.pad"] = fmt::to_string(*options.pad);
  if (options.colour) metadata["planish.color"] = word_for(*options.colour, kColourWords);
  if (!options.mean.empty()) metadata["planish.mean"] = fmt::to_string(fmt::join(options.mean, ","));
  if (!options.scale.empty()) metadata["planish.scale"] = fmt::to_string(fmt::join(options.scale, ","));
}

std::vector<float> stock_anchors(std::string_view model) {
  if (model == "yolov7") return {12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401};
  if (model != "yolov5" && model != "yolov7-tiny") return {};
  return {10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326};
}

}  // namespace planish::vision
