#include <png.h>

#include <cstring>

#include "base/error.h"
#include "vision/codecs.h"

namespace planish::vision {
namespace {

[[noreturn]] void on_error(png_structp /*png*/, const char* message) { fail("PNG: {}", message); }
void on_warning(png_structp /*png*/, const char* /*message*/) {}

void on_read(png_structp png, png_bytep target, size_t size) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (size > rest.size()) fail("its PNG data is truncated");
  std::memcpy(target, rest.data(), size);
  rest.remove_prefix(size);
}

// libpng's state, which it releases. Its simplified reader would apply gamma and blend alpha.
struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
};

}  // namespace

DecodedImage decode_png(std::string_view contents) {
  const Reader reader;
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &contents, on_read);
  png_read_info(png, info);
  DecodedImage decoded{Image(png_get_image_width(png, info), png_get_image_height(png, info)), {}};

  png_set_expand(png);  // Palettes, and grey of under 8 bits.
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  PLANISH_ASSERT(png_get_rowbytes(png, info) == decoded.image.width() * Image::kChannels);
  for (int pass = 0; pass < passes; ++pass)
    for (int y = 0; y < decoded.image.height(); ++y) png_read_row(png, decoded.image.pixel(0, y), nullptr);

  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) decoded.exif.assign(reinterpret_cast<const char*>(exif), size);
  return decoded;
}

std::string encode_png(const Image& image) {
  png_image header = {};
  header.version = PNG_IMAGE_VERSION;
  header.width = image.width();
  header.height = image.height();
  header.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string contents(size, '\0');
  if (png_image_write_to_memory(&header, contents.data(), &size, 0, image.pixel(0, 0), 0, nullptr) == 0)
    fail("PNG: {}", header.message);
  contents.resize(size);
  return contents;
}

}  // namespace planish::vision
