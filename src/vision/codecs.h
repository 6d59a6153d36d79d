// The image formats. Their libraries report an error by a callback that must not return; ours throws through them.
#pragma once

#include "vision/image.h"

namespace planish::vision {

struct DecodedImage {
  Image image;       // As stored, which may not be upright.
  std::string exif;  // From its TIFF header on; empty if there is none.
};

// What precedes the TIFF header in a JPEG, and in libexif's input.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

Image upright(DecodedImage decoded);
// Of a TIFF or WebP file, whose pixels ffmpeg decodes: as much as holds the orientation. Empty for any other.
std::string exif_of(std::string_view contents);

DecodedImage decode_jpeg(std::string_view contents);
DecodedImage decode_png(std::string_view contents);
std::string encode_jpeg(const Image& image);
std::string encode_png(const Image& image);

}  // namespace planish::vision
