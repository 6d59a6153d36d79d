// Pictures in memory, and their files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace planish::vision {

// Room for a 200-megapixel photograph. A small file can declare any size, so there has to be a limit.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct Size {
  int width = 0;
  int height = 0;
  bool operator==(const Size&) const = default;
};

// 8-bit RGB, row by row.
class Image {
 public:
  static constexpr int64_t kChannels = 3;

  Image(int64_t width, int64_t height);  // Black. Fails if it is empty or past kMaxPixels.

  Size size() const { return size_; }
  int width() const { return size_.width; }
  int height() const { return size_.height; }
  uint8_t* pixel(int x, int y) { return &bytes_[(int64_t{y} * width() + x) * kChannels]; }
  const uint8_t* pixel(int x, int y) const { return &bytes_[(int64_t{y} * width() + x) * kChannels]; }
  bool operator==(const Image&) const = default;

 private:
  Size size_;
  std::vector<uint8_t> bytes_;
};

// JPEG or PNG, whichever the contents are, turned upright by its EXIF orientation. As in OpenCV, on which detectors are
// trained, alpha and colour profiles are ignored. Errors name the file and the cause.
Image load_image(const std::string& path);
Image decode_image(std::string_view contents, const std::string& name);  // `name` stands for the file in errors.

enum class ImageFormat { kOther, kJpeg, kPng };
ImageFormat format_by_contents(std::string_view start);
ImageFormat format_by_extension(const std::string& path);  // In any case.

// As PNG if the extension says so, else as JPEG. Writes the file whole or not at all.
void save_image(const Image& image, const std::string& path);

}  // namespace planish::vision
