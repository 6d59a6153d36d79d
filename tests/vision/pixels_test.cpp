// Codecs, resizing and drawing. tests/python/test_detect_images.py has files from another encoder.
#include <algorithm>

#include "refusal.h"
#include "vision/annotate.h"
#include "vision/codecs.h"
#include "vision/resize.h"

namespace planish::vision {
namespace {

using namespace std::string_literals;

Image pattern(Size size) {
  Image image(size.width, size.height);
  for (int y = 0; y < size.height; ++y)
    for (int x = 0; x < size.width; ++x)
      for (int c = 0; c < 3; ++c) image.pixel(x, y)[c] = x * x * 7 + y * 31 + x * y * 13 + c * 101;
  return image;
}

uint32_t fnv1a(const Image& image) {
  uint32_t hash = 2166136261;
  for (const uint8_t byte : std::span(image.pixel(0, 0), image.width() * image.height() * 3))
    hash = (hash ^ byte) * 16777619;
  return hash;
}

TEST(Resize, EqualsOpenCvBitForBit) {
  // The hashes are of cv2.resize(pattern, to) in OpenCV 4.14 and 5.1.
  const struct {
    Size from, to;
    uint32_t hash;
  } cases[] = {{{81, 108}, {48, 64}, 0x6a7d0ce4}, {{64, 48}, {32, 24}, 0xd8e4b105}, {{13, 7}, {64, 34}, 0x529d5679},
               {{200, 30}, {33, 5}, 0x8e771409},  {{1, 1}, {4, 4}, 0xe2ef7075},     {{50, 50}, {51, 49}, 0x2d99d7c1}};
  for (const auto& [from, to, hash] : cases) EXPECT_EQ(fnv1a(resize_bilinear(pattern(from), to)), hash) << from.width;
}

TEST(Codecs, PngIsLossless) {
  const Image image = pattern({37, 21});
  EXPECT_TRUE(decode_image(encode_png(image), "a") == image);
}

TEST(Codecs, AFileCutInsideItsPixelsOrHeaderIsRefused) {
  for (const std::string& whole : {encode_png(pattern({37, 21})), encode_jpeg(pattern({37, 21}))})
    for (size_t size = 0; size < whole.size() - 32; size += 7)
      EXPECT_TRUE(refuses([&] { decode_image(whole.substr(0, size), "a.img"); }, "cannot read a.img: ")) << size;
}

TEST(Codecs, AJpegNeedsNoEndMarkerAndSurvivesBadExif) {
  const std::string whole = encode_jpeg(pattern({37, 21}));
  const Image expected = decode_image(whole, "a");
  EXPECT_TRUE(decode_image(whole.substr(0, whole.size() - 2), "a") == expected);
  EXPECT_TRUE(decode_image(std::string(whole).insert(2, "\xff\xe1\0\x10"s + "Exif\0\0II*\0\xff\xff\xff\xff"s), "a") ==
              expected);
}

TEST(Codecs, AHugeDeclaredSizeIsRefused) {
  std::string jpeg = encode_jpeg(pattern({8, 8}));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_TRUE(refuses([&] { decode_image(jpeg, "a"); }, "60000x60000"));
}

TEST(Annotate, DrawsAFrameAndLeavesItsInsideAlone) {
  Image image(200, 100);
  annotate(image, std::vector<Detection>{{{20, 30, 120, 90}, 0, 0.5F}}, {"cat"});
  for (const auto& [x, y] : {std::pair(20, 60), {119, 60}, {100, 30}, {100, 89}, {20, 20}})
    EXPECT_NE(*image.pixel(x, y), 0) << x << ", " << y;
  for (const auto& [x, y] : {std::pair(70, 60), {19, 60}, {120, 60}, {100, 90}})
    EXPECT_EQ(*image.pixel(x, y), 0) << x << ", " << y;
}

TEST(Annotate, TakesAnyNameOnAnyPicture) {
  std::string name;
  for (int byte = 255; byte >= 0; --byte) name += static_cast<char>(byte);
  Image image(1, 1);
  annotate(image, std::vector<Detection>{{{0, 0, 1, 1}, 0, 1}}, {name});
  EXPECT_NE(*image.pixel(0, 0), 0);
}

}  // namespace
}  // namespace planish::vision
