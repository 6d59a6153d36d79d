// Framing, recognising heads, and class names. tests/python/test_heads.py decodes each head.
#include "refusal.h"
#include "vision/heads.h"

namespace planish::vision {
namespace {

TEST(Framing, RoundsHalvesToEvenAndKeepsAPixel) {
  const auto scaled = [](Sides picture) { return Framing{Fit::kLetterbox, {64, 64}}.frame_for(picture); };
  EXPECT_EQ(scaled({810, 1080}), (Sides{48, 64}));
  EXPECT_EQ(scaled({128, 5}), (Sides{64, 2}));
  EXPECT_EQ(scaled({128, 7}), (Sides{64, 4}));
  EXPECT_EQ(scaled({10, 5}), (Sides{64, 32}));
  EXPECT_EQ(scaled({1, 9000}), (Sides{1, 64}));
}

TEST(Framing, PutsTheSmallerHalfOfThePaddingFirstAndMapsBack) {
  const Fitting fitting = Framing{Fit::kLetterbox, {100, 101}}.place({200, 100}, {100, 101});
  EXPECT_EQ(fitting.y.offset, 25);
  EXPECT_EQ(fitting.y.clipped(30), 10);
  EXPECT_EQ(fitting.y.clipped(0), 0);
  EXPECT_EQ(fitting.x.clipped(105), 200);
}

HeadEvidence model_with(const std::vector<Shape>& outputs, int64_t named_classes = 0, Sides frame = {640, 640}) {
  HeadEvidence model{.frame = frame, .named_classes = named_classes};
  for (const Shape& shape : outputs) model.outputs.push_back({"y", DType::kFloat32, shape});
  return model;
}

std::string recognised(const HeadEvidence& model) { return read_head(model, "").head; }

TEST(Heads, AreRecognisedByTheirShapes) {
  EXPECT_EQ(recognised(model_with({{1, 25200, 85}})), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 25200, 85}, {1, 3, 80, 80, 85}})), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 18900, 85}}, 0, {480, 640})), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 102000, 85}}, 0, {1280, 1280})), "yolov5");  // Four levels.
  EXPECT_EQ(recognised(model_with({{1, 25200, 6}}, 1)), "yolov5");
  EXPECT_EQ(recognised(model_with({{1, 84, 8400}})), "yolov8");
  EXPECT_EQ(recognised(model_with({{1, 5, 8400}})), "yolov8");
  EXPECT_EQ(recognised(model_with({{1, 84, 21}}, 0, {32, 32})), "yolov8");  // Fewer boxes than classes.
  EXPECT_EQ(read_head(model_with({{1, 116, 8400}, {1, 32, 160, 160}}), "").classes, 80);
  EXPECT_EQ(read_head(model_with({{1, 25200, 117}, {1, 32, 160, 160}}), "").classes, 80);
}

TEST(Heads, AreNotGuessedAt) {
  HeadEvidence pose = model_with({{1, 56, 8400}});
  pose.parts = 3;
  const HeadEvidence others[] = {model_with({{1, 8400, 85}}),      // YOLOX or YOLOv6.
                                 model_with({{1, 25200, 6}}),      // DeepStream-Yolo, or YOLOv5 with one class.
                                 model_with({{1, 300, 6}}, 1),     // YOLOv10 or RT-DETR.
                                 model_with({{1, 20, 8400}}, 15),  // Oriented boxes.
                                 model_with({{1, 1000}}),          // Classes, or an embedding.
                                 pose};
  for (const HeadEvidence& model : others)
    EXPECT_TRUE(refuses([&] { recognised(model); }, "cannot tell")) << model.text();
  EXPECT_TRUE(refuses([] { recognised(model_with({{1, 3, 9, 9}})); }, "float32[1,3,9,9] for 640x640 pixels) are not"));
  EXPECT_TRUE(refuses([] { recognised(model_with({})); }, "are not"));
}

TEST(Heads, AnOverrideSettlesDoubtButMustFit) {
  EXPECT_EQ(read_head(model_with({{1, 25200, 6}}), "yolov5").classes, 1);
  EXPECT_TRUE(refuses([] { read_head(model_with({{1, 25200, 5}}), "yolov5"); }, "do not fit --head yolov5"));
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
  EXPECT_EQ(default_names(91).at(13), "stop sign");
  EXPECT_EQ(default_names(91).back(), "toothbrush");
  EXPECT_EQ(default_names(2), (Names{"0", "1"}));
}

}  // namespace
}  // namespace planish::vision
