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

}  // namespace

std::string exif_of(std::string_view contents) {
  const bool big_endian = contents.starts_with("MM");
  const auto from = [&](size_t at) { return contents.substr(std::min(at, contents.size())); };
  const auto number_at = [&](size_t at) -> size_t {
    if (from(at).size() < sizeof(ExifLong)) return 0;
    return exif_get_long(reinterpret_cast<const unsigned char*>(from(at).data()),
                         big_endian ? EXIF_BYTE_ORDER_MOTOROLA : EXIF_BYTE_ORDER_INTEL);
  };
  if (big_endian || contents.starts_with("II")) {
    // libexif looks no further than 64 KiB, so the first directory is moved to just behind the header.
    constexpr size_t kDirectoryBytes = 4096;
    return std::string(big_endian ? "MM\0*\0\0\0\x08" : "II*\0\x08\0\0\0", 8)
        .append(from(number_at(4)).substr(0, kDirectoryBytes));
  }
  // RIFF's chunks: a name, a size, and the data, padded to an even size.
  for (size_t at = 12; contents.starts_with("RIFF") && at < contents.size();
       at += 8 + (number_at(at + 4) + 1) / 2 * 2) {
    if (!from(at).starts_with("EXIF")) continue;
    const std::string_view data = from(at + 8).substr(0, number_at(at + 4));
    return std::string(data.substr(data.starts_with(kExifPrefix) ? kExifPrefix.size() : 0));
  }
  return "";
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
  if (contents.substr(0, 12).ends_with("ftypheic"))
    fail("cannot read {}: it is a HEIC photo. Convert it to JPEG, as `heif-convert` does", name);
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
