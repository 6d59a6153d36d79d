#include "vision/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "vision/codecs.h"

namespace planish::vision {
namespace {

// 1 to 8, where 1 is upright. Damaged EXIF data is no reason to refuse the picture.
int orientation_in(const std::string& exif) {
  if (exif.empty()) return 1;
  const std::string block = std::string(kExifPrefix) + exif;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  if (!data) return 1;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image upright(DecodedImage decoded) {
  const int orientation = orientation_in(decoded.exif);
  if (orientation == 1) return std::move(decoded.image);
  const Image& stored = decoded.image;
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation % 4 >= 2;
  const bool mirror_y = orientation % 4 == 3 || orientation % 4 == 0;
  Image result = transposed ? Image(stored.height(), stored.width()) : Image(stored.width(), stored.height());
  for (int y = 0; y < result.height(); ++y)
    for (int x = 0; x < result.width(); ++x) {
      const int u = mirror_x ? result.width() - 1 - x : x;
      const int v = mirror_y ? result.height() - 1 - y : y;
      std::memcpy(result.pixel(x, y), transposed ? stored.pixel(v, u) : stored.pixel(u, v), Image::kChannels);
    }
  return result;
}

}  // namespace

Image::Image(int64_t width, int64_t height) {
  if (width < 1 || height < 1 || width > kMaxPixels / height)
    fail("an image of {}x{} pixels is outside the limit of 1 to {} pixels", width, height, kMaxPixels);
  size_ = {static_cast<int>(width), static_cast<int>(height)};
  bytes_.resize(width * height * kChannels);
}

Image load_image(const std::string& path) { return decode_image(Bytes::map_file(path).text(), path); }

Image decode_image(std::string_view contents, const std::string& name) {
  try {
    if (format_by_contents(contents) == ImageFormat::kJpeg) return upright(decode_jpeg(contents));
    if (format_by_contents(contents) == ImageFormat::kPng) return upright(decode_png(contents));
  } catch (const Error& error) {
    fail("cannot read {}: {}", name, error.what());
  }
  fail("cannot read {}: it is {}", name, contents.empty() ? "empty" : "neither a JPEG nor a PNG image");
}

ImageFormat format_by_contents(std::string_view start) {
  if (start.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  return start.starts_with("\x89PNG") ? ImageFormat::kPng : ImageFormat::kOther;
}

ImageFormat format_by_extension(const std::string& path) {
  std::string extension = path.substr(std::min(path.rfind('.'), path.size()));
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".jfif") return ImageFormat::kJpeg;
  return extension == ".png" ? ImageFormat::kPng : ImageFormat::kOther;
}

void save_image(const Image& image, const std::string& path) {
  std::string contents;
  try {
    contents = format_by_extension(path) == ImageFormat::kPng ? encode_png(image) : encode_jpeg(image);
  } catch (const Error& error) {
    fail("cannot write {}: {}", path, error.what());
  }
  write_file(path, contents);
}

}  // namespace planish::vision
