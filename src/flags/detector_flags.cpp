#include "flags/detector_flags.h"

#include <algorithm>

#include "vision/heads.h"

namespace planish::cli {
namespace {

template <class T>
void add_optional(Grammar& grammar, const std::string& flag, const std::string& help, std::optional<T>& target, T usual,
                  T low, T high) {
  constexpr bool kWhole = std::is_integral_v<T>;
  grammar.value(flag, kWhole ? "N" : "X", fmt::format("{} (default: {})", help, target.value_or(usual)),
                [=, &target](const std::string& text) {
                  target = number_within(text, low, high);
                  if (!target)
                    refuse(flag, text, fmt::format("a {}number from {} to {}", kWhole ? "whole " : "", low, high));
                });
}

template <class T, size_t kCount>
void add_word(Grammar& grammar, const std::string& flag, const vision::Word<T> (&words)[kCount],
              const std::string& help, std::optional<T>& target) {
  std::string listed;
  for (const vision::Word<T>& word : words) listed += fmt::format("{}{}", listed.empty() ? "" : "|", word.first);
  grammar.value(flag, listed, help, [=, &words, &target](const std::string& text) {
    const auto* word = std::ranges::find(words, text, &vision::Word<T>::first);
    if (word == std::end(words)) refuse(flag, text, "one of " + listed);
    target = word->second;
  });
}

void add_by_class(Grammar& grammar, const std::string& flag, const std::string& help,
                  std::map<std::string, float>& target) {
  grammar
      .value(flag, "CLASS:X", help,
             [=, &target](const std::string& text) {
               const size_t colon = text.rfind(':');
               const std::optional<float> number = number_within(std::string_view(text).substr(colon + 1), 0.0F, 1.0F);
               if (colon == std::string::npos || !number)
                 refuse(flag, text, "a class and a number from 0 to 1, such as person:0.5");
               target[text.substr(0, colon)] = *number;
             })
      .kind = Flag::Kind::kRepeated;
}

void add_selection_flags(Grammar& grammar, vision::DetectOptions& options) {
  const onnx::Tail usual;
  add_optional(grammar, "--conf", "Keep boxes that score more", options.confidence, usual.confidence, 0.0F, 1.0F);
  add_optional(grammar, "--iou", "Drop the worse of two boxes of a class that overlap more", options.iou, usual.iou,
               0.0F, 1.0F);
  add_by_class(grammar, "--class-conf", "--conf for one class, by name or number", options.class_confidence);
  add_by_class(grammar, "--class-iou", "--iou for one class", options.class_iou);
  add_optional(grammar, "--max-detections", "The most boxes in one picture", options.max_detections,
               usual.max_detections, 1, onnx::Tail::kMostDetections);
  add_optional(grammar, "--max-candidates", "Only the best so many boxes go into NMS", options.max_candidates,
               usual.max_candidates, 1, INT32_MAX);
  grammar.toggle("--agnostic", "Boxes of different classes suppress each other too", options.agnostic);
  if (!options.every_class)
    grammar.toggle("--every-class", "A box may be found as several classes", options.every_class);
}

void add_picture_flags(Grammar& grammar, vision::DetectOptions& options) {
  grammar.number("--size", "The longer side that a dynamic model sees (default: its own, or 640)", options.size, 1,
                 kMaxFrameSide);
  if (!options.full_frame)
    grammar.toggle("--square", "Pad to that whole size, not only to a multiple of the stride", options.full_frame);
  grammar.number("--batch", "The most pictures in a run, where the model lets that vary", options.batch, 1, 1024);
  add_word(grammar, "--resize", vision::kFitWords, "How a picture is fitted (default: as its family does)",
           options.fit);
  add_optional(grammar, "--pad", "The grey of the padding", options.pad, 114.0F, 0.0F, 255.0F);
  add_word(grammar, "--color", vision::kColourWords, "The channels that the network takes (default: as its family)",
           options.colour);
}

void add_head_flags(Grammar& grammar, vision::DetectOptions& options) {
  grammar.path("--names", "FILE", "Class names: one a line, or a data set's YAML (default: the model's own)",
               options.names_file);
  std::vector<std::string> heads;
  for (const vision::Head& head : vision::all_heads()) heads.emplace_back(head.name);
  grammar.choice("--head", heads, "How to read the outputs (default: recognised)", options.head).value_name = "NAME";
  add_word(grammar, "--task", vision::kTaskWords, "What the model finds (default: from its metadata)", options.task);
  grammar.value("--keypoints", "17x3", "The key points of a pose, and the numbers of each",
                [&options](const std::string& text) {
                  options.keypoints = numbers_within<int>(text, 'x', 1, INT16_MAX);
                  if (options.keypoints.size() != 2 || (options.keypoints[1] != 2 && options.keypoints[1] != 3))
                    refuse("--keypoints", text, "a count and 2 or 3, such as 17x3");
                });
  grammar.value("--anchors", "W,H,...",
                "For raw levels: the anchors, or yolov7, yolov7-tiny or yolov5 for the stock ones",
                [&options](const std::string& text) {
                  options.anchors = vision::stock_anchors(text);
                  if (options.anchors.empty()) options.anchors = numbers_within<float>(text, ',', 0, kMaxFrameSide);
                  if (options.anchors.empty())
                    refuse("--anchors", text, "widths and heights, or yolov7, yolov7-tiny or yolov5");
                });
}

}  // namespace

void add_detector_flags(Grammar& grammar, vision::DetectOptions& options) {
  add_selection_flags(grammar, options);
  add_picture_flags(grammar, options);
  add_head_flags(grammar, options);
}

void PipelineFlags::add_to(Grammar& grammar) {
  static constexpr vision::Word<PixelFormat> kFormats[] = {{"rgb", PixelFormat::kRgb},
                                                           {"bgr", PixelFormat::kBgr},
                                                           {"nv12", PixelFormat::kNv12},
                                                           {"nv12-bt709", PixelFormat::kNv12Bt709}};
  grammar.toggle("--nms", "Add a detector's decoding and NMS, so that the engine gives objects", nms_);
  add_word(grammar, "--frames", kFormats, "As --nms, and the engine takes 8-bit frames of any size", frames_.format);
  grammar.value("--frame-size", "WxH", "The frames to tune for (default: 1920x1080)", [this](const std::string& text) {
    const std::vector<int> sides = numbers_within(text, 'x', 1, kMaxFrameSide);
    if (sides.size() != 2) refuse("--frame-size", text, "a width and a height, such as 1280x720");
    frames_.size = {sides[0], sides[1]};
  });
  add_detector_flags(grammar, options_);
}

void PipelineFlags::require_consistent(bool has_pictures) const {
  if (frames_.size && !frames_.format) throw UsageError("--frame-size needs --frames");
  if (!nms_ && !frames_.format && !has_pictures && options_ != vision::DetectOptions())
    throw UsageError("the flags of a detector need --nms or --frames");
}

void PipelineFlags::apply(Blueprint& blueprint) const {
  if (nms_ || frames_.format) vision::add_pipeline(blueprint, options_, frames_);
}

}  // namespace planish::cli
