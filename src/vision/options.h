// What a user, or a model's metadata, can decide about a detector.
#pragma once

#include <map>

#include "import/onnx/pipeline.h"
#include "vision/detection.h"
#include "vision/names.h"

namespace planish::vision {

// The words of flags and metadata.
template <class T>
using Word = std::pair<std::string_view, T>;
inline constexpr Word<Fit> kFitWords[] = {
    {"letterbox", Fit::kLetterbox}, {"corner", Fit::kCorner}, {"stretch", Fit::kStretch}, {"crop", Fit::kCrop}};
inline constexpr Word<onnx::Colour> kColourWords[] = {
    {"rgb", onnx::Colour::kRgb}, {"bgr", onnx::Colour::kBgr}, {"gray", onnx::Colour::kGray}};
inline constexpr Word<Task> kTaskWords[] = {{"detect", Task::kDetect},
                                            {"segment", Task::kSegment},
                                            {"pose", Task::kPose},
                                            {"obb", Task::kOriented},
                                            {"classify", Task::kClassify}};

// What is unset comes from the model's metadata, else from its family.
struct DetectOptions {
  std::optional<float> confidence;  // A box must score more. Usually 0.25.
  std::optional<float> iou;         // Of two boxes of one class that overlap more, the worse goes. Usually 0.45.
  std::map<std::string, float> class_confidence;  // The same, by a class's name or number.
  std::map<std::string, float> class_iou;
  std::optional<int> max_detections;  // In one picture. Usually 300.
  std::optional<int> max_candidates;  // The best so many go into NMS. Usually 30000.
  bool every_class = false;           // Each class of a box is a candidate, not only its best.
  bool agnostic = false;              // Boxes of different classes suppress each other too.

  int size = 0;             // Pictures are scaled to this, where the model lets it vary.
  bool full_frame = false;  // Pad to the whole size, not only to a multiple of the stride.
  int batch = 0;            // The most pictures in a run, where the model lets that vary.
  std::optional<Fit> fit;
  std::optional<float> pad;  // From 0 to 255.
  std::optional<onnx::Colour> colour;
  std::vector<float> mean;  // The network takes (pixel - mean) * scale. One number, or one a channel.
  std::vector<float> scale;

  std::string head;
  std::optional<Task> task;
  std::vector<int> keypoints;  // How many, and the 2 or 3 numbers of each.
  std::vector<float> anchors;  // Widths and heights, from the finest level on.
  Names names;                 // Else those of `names_file`, else the model's own, else COCO's or numbers.
  std::string names_file;

  bool operator==(const DetectOptions&) const = default;
};

using Metadata = std::map<std::string, std::string>;

// From the keys planish.*, and those of ultralytics. Fails, naming the key, on a bad value of the first kind.
DetectOptions options_in(const Metadata& metadata);
// Writes those of pre-processing that are set.
void store_preprocessing(const DetectOptions& options, Metadata& metadata);

// Those of a stock model: "yolov5", "yolov7" or "yolov7-tiny". Empty for any other name.
std::vector<float> stock_anchors(std::string_view model);

}  // namespace planish::vision
