// The two nodes that go around a detector's network: one makes its input from 8-bit frames, and the other finds the
// objects in its outputs. docs/detectors.md describes their tensors.
#pragma once

#include "import/onnx/model.h"
#include "ir/ops/letterbox.h"

namespace planish::onnx {

enum class Colour : uint8_t { kRgb, kBgr, kGray };

// planish.Frames takes frames of one size. Or it takes uint8 [B,height,width,any], where the two sides are the
// network's and each item starts with a picture of any size, and the Fittings of those.
// It gives the image, the Fittings, and the int64 width and height [B,2] of the image.
struct Front {
  std::string image;  // The network's inputs. Only RT-DETR has the second.
  std::string sizes;
  DType dtype = DType::kFloat32;
  bool channels_last = false;
  Framing framing;
  PixelFormat format = PixelFormat::kRgb;  // Of the frames.
  Colour colour = Colour::kRgb;            // Of the image, which is (pixel - mean) * scale.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> scale = {1, 1, 1};
  float pad = 0;

  static Front of(const Node& node);  // Fails if the attributes make no sense.
  Shape image_shape(int64_t batch, Sides frame) const;
};

// planish.Detections takes the image, for its shape; the Fittings, if there are any; and the network's outputs.
// It gives the rows and counts of Suppress, and for masks their prototypes.
struct Tail {
  static constexpr int kMostDetections = 30000;
  static constexpr float kUsual = -1;

  std::string head;                  // ops/heads.cpp has a decoding for each.
  std::vector<std::string> sources;  // The network's outputs, in the order of that decoding; then any prototypes.
  bool channels_last = false;        // Of the image.
  int classes = 0;                   // 0 if the network lists a class for each box.
  int extras = 0;                    // As in Suppress, like the next two.
  int point_size = 0;
  bool oriented = false;
  bool masks = false;
  bool logits = false;         // A classifier's scores still need their softmax.
  std::vector<float> anchors;  // Widths and heights, by level.
  float confidence = 0.25F;
  float iou = 0.45F;
  std::vector<float> class_confidence;  // By class, with kUsual for one that has none of its own.
  std::vector<float> class_iou;
  int max_detections = 300;
  int max_candidates = 30000;
  bool every_class = false;
  bool agnostic = false;

  static Tail of(const Node& node);  // Likewise.
};

// The model's inputs become `inputs`: the frames, and perhaps their Fittings. A name that is taken gets a suffix.
void add_front(Model& model, const Front& front, std::vector<ValueInfo> inputs);
// Its outputs become "detections", "count" and perhaps "prototypes". Add the front first, if there is to be one.
void add_tail(Model& model, const Tail& tail, const std::string& image);

// These undo that, if it was done; the tail must go first. The shapes that the outputs declared are lost.
std::optional<Tail> take_tail(Model& model);
std::optional<Front> take_front(Model& model);

}  // namespace planish::onnx
