// Heads, non-maximum suppression and class names.
#include "refusal.h"
#include "vision/heads.h"
#include "vision/names.h"
#include "vision/nms.h"

namespace planish::vision {
namespace {

using Detections = std::vector<Detection>;

HeadEvidence model_with(const std::vector<Shape>& outputs, int64_t named_classes = 0, Size frame = {640, 640}) {
  HeadEvidence model{.frame = frame, .named_classes = named_classes};
  for (const Shape& shape : outputs) model.outputs.push_back({DType::kFloat32, shape});
  return model;
}

std::string_view recognised(const HeadEvidence& model) { return choose_head(model, "").name; }

TEST(Heads, AreRecognisedByTheirShapes) {
  EXPECT_EQ(recognised(model_with({{1, 25200, 85}})), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 25200, 85}, {1, 3, 80, 80, 85}})), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 18900, 85}}, 0, {480, 640})), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 102000, 85}}, 0, {1280, 1280})), "yolov5");  // Four levels.
  EXPECT_EQ(recognised(model_with({{1, 25200, 6}}, 1)), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 84, 8400}})), "yolov8");
  EXPECT_EQ(recognised(model_with({{1, 5, 8400}})), "yolov8");
  EXPECT_EQ(recognised(model_with({{1, 84, 21}}, 0, {32, 32})), "yolov8");  // Fewer boxes than classes.
}

TEST(Heads, OtherFamiliesAreNotGuessedAt) {
  HeadEvidence pose = model_with({{1, 56, 8400}});
  pose.task = "pose";
  const HeadEvidence others[] = {model_with({{1, 8400, 85}}),   // YOLOX.
                                 model_with({{1, 25200, 6}}),   // DeepStream-Yolo, or YOLOv5 with one class.
                                 model_with({{1, 300, 6}}, 1),  // YOLOv10.
                                 model_with({{1, 300, 84}}),    // RT-DETR.
                                 model_with({{1, 116, 8400}, {1, 32, 160, 160}}),  // Segmentation.
                                 model_with({{1, 20, 8400}}, 15),                  // Oriented boxes.
                                 pose};
  for (const HeadEvidence& model : others)
    EXPECT_TRUE(refuses([&] { recognised(model); }, "cannot tell")) << to_string(model.outputs[0]);
  EXPECT_TRUE(refuses([] { recognised(model_with({{1, 1000}})); }, "(float32[1,1000] for 640x640 pixels) are not"));
  EXPECT_TRUE(refuses([] { recognised(model_with({})); }, "are not"));
}

TEST(Heads, AnOverrideSettlesDoubtButMustFit) {
  EXPECT_EQ(choose_head(model_with({{1, 25200, 6}}), "yolov5").name, "yolov5");
  EXPECT_TRUE(refuses([] { choose_head(model_with({{1, 25200, 5}}), "yolov5"); }, "do not fit --head yolov5"));
}

Detections decode(std::string_view head, DType dtype, const Shape& shape, const std::vector<double>& values, int item) {
  const Tensor output = Tensor::from_doubles({dtype, shape}, values);
  return choose_head({.outputs = {output.type()}, .batch = shape[0]}, head).decode({&output, 1}, item, 0.25F);
}

TEST(Heads, YoloV5ScoresAreObjectnessTimesTheBestClass) {
  const std::vector<double> rows = {10,  20, 4, 8, 0.5, 0.25, 0.75,  //
                                    10,  20, 4, 8, 0.5, 0.5,  0,     // Exactly the threshold.
                                    NAN, 20, 4, 8, 1,   1,    0,     //
                                    10,  20, 4, 8, NAN, 1,    0};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16})
    EXPECT_EQ(decode("yolov5", dtype, {1, 4, 7}, rows, 0), (Detections{{{8, 16, 12, 24}, 1, 0.375F}}));
}

TEST(Heads, YoloV8HasABoxInEachColumn) {
  std::vector<double> values(18);  // The first image has nothing.
  values.insert(values.end(), {10, 50, 70, 20, 60, 70, 4, 2, 2, 8, 6, 2, 0.5, 0.25, NAN, 0.75, 0, 0.5});
  EXPECT_EQ(decode("yolov8", DType::kFloat32, {2, 6, 3}, values, 0), Detections());
  EXPECT_EQ(decode("yolov8", DType::kFloat32, {2, 6, 3}, values, 1),
            (Detections{{{8, 16, 12, 24}, 1, 0.75F}, {{69, 69, 71, 71}, 1, 0.5F}}));
}

TEST(Nms, IsGreedyWithinAClass) {
  const Detection best{{0, 0, 10, 10}, 0, 0.9F};
  const Detection overlapping{{3, 0, 13, 10}, 0, 0.8F};
  const Detection beyond{{6, 0, 16, 10}, 0, 0.7F};  // It overlaps only the one that goes.
  const Detection other_class{best.box, 1, 0.6F};
  const Detections all = {other_class, beyond, overlapping, best};
  EXPECT_EQ(suppress_overlaps(all, 0.45F, 300), (Detections{best, beyond, other_class}));
  EXPECT_EQ(suppress_overlaps(all, 0.45F, 2), (Detections{best, beyond}));
}

TEST(Nms, KeepsABoxAtExactlyTheThresholdAndEmptyOnes) {
  const Detections pair = {{{0, 0, 10, 10}, 0, 0.9F}, {{0, 0, 10, 5}, 0, 0.8F}};
  EXPECT_EQ(suppress_overlaps(pair, 0.5F, 300), pair);
  EXPECT_EQ(intersection_over_union({1, 1, 1, 1}, {1, 1, 1, 1}), 0);
}

TEST(Names, ComeFromPythonLiterals) {
  EXPECT_EQ(parse_names_literal("{1: 'b, c', 0: \"it's\"}"), (Names{"it's", "b, c"}));
  EXPECT_EQ(parse_names_literal("['a', 'b',]"), (Names{"a", "b"}));
  EXPECT_EQ(parse_names_literal(R"({"0": "cat"})"), Names{"cat"});
  EXPECT_EQ(parse_names_literal(R"(['v\xe9lo', '\u732b', '\U0001f600', 'a\\\'', '犬'])"),
            (Names{"vélo", "猫", "😀", "a\\'", "犬"}));
  for (const char* text : {"", "person", "{0: 'a', 2: 'b'}", "{0: 'a', 0: 'b'}", "['a'"})
    EXPECT_EQ(parse_names_literal(text), Names()) << text;
}

TEST(Names, DefaultToCocoOrNumbers) {
  EXPECT_EQ(default_names(80).at(5), "bus");
  EXPECT_EQ(default_names(80).back(), "toothbrush");
  EXPECT_EQ(default_names(2), (Names{"0", "1"}));
}

}  // namespace
}  // namespace planish::vision
