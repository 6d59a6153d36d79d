#include <cstdio>  // jpeglib.h needs FILE, and must come before jerror.h.

#include <jpeglib.h>

#include <jerror.h>

#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "vision/codecs.h"

namespace planish::vision {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kQuality = 92;

[[noreturn]] void on_error(j_common_ptr codec) {
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  fail("JPEG: {}", message);
}

// libjpeg only warns when pixel data is missing or corrupt, and paints the rest grey: objects would silently vanish.
// Its other warnings, such as stray bytes between markers or a missing end marker, are common and harmless.
void on_message(j_common_ptr codec, int level) {
  const int code = codec->err->msg_code;
  if (level < 0 && (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
    fail("its JPEG data is truncated or damaged");
}

// libjpeg's state for compression or decompression, which it releases.
template <class State>
struct Codec {
  Codec() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  jpeg_error_mgr errors = {};
  State state = {};
};

std::string exif_of(const jpeg_decompress_struct& state) {
  for (const auto* marker = state.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifPrefix)) return std::string(data.substr(kExifPrefix.size()));
  }
  return {};
}

// The inks are stored inverted, as Photoshop began and every writer has followed.
void read_cmyk_row(jpeg_decompress_struct& state, uint8_t* rgb) {
  std::vector<uint8_t> inks(size_t{4} * state.output_width);
  uint8_t* row = inks.data();
  jpeg_read_scanlines(&state, &row, 1);
  for (size_t at = 0; at < inks.size(); at += 4)
    for (int channel = 0; channel < Image::kChannels; ++channel)
      *rgb++ = (inks[at + channel] * inks[at + 3] + 127) / 255;
}

}  // namespace

DecodedImage decode_jpeg(std::string_view contents) {
  Codec<jpeg_decompress_struct> codec;
  jpeg_decompress_struct& state = codec.state;
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(contents.data()), contents.size());
  jpeg_save_markers(&state, kExifMarker, 0xffff);
  jpeg_read_header(&state, TRUE);
  DecodedImage decoded{Image(state.image_width, state.image_height), exif_of(state)};
  const bool cmyk = state.num_components == 4;
  state.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&state);
  for (int y = 0; y < decoded.image.height(); ++y) {
    uint8_t* row = decoded.image.pixel(0, y);
    if (cmyk)
      read_cmyk_row(state, row);
    else
      jpeg_read_scanlines(&state, &row, 1);
  }
  return decoded;
}

std::string encode_jpeg(const Image& image) {
  char* buffer = nullptr;
  size_t size = 0;
  // Unlike jpeg_mem_dest(), a memory stream can be freed after an error.
  const auto close = [&buffer](FILE* file) {
    static_cast<void>(std::fclose(file));
    std::free(buffer);
  };
  const std::unique_ptr<FILE, decltype(close)> stream(open_memstream(&buffer, &size), close);
  if (!stream) throw std::bad_alloc();

  Codec<jpeg_compress_struct> codec;
  jpeg_compress_struct& state = codec.state;
  jpeg_create_compress(&state);
  jpeg_stdio_dest(&state, stream.get());
  state.image_width = image.width();
  state.image_height = image.height();
  state.input_components = Image::kChannels;
  state.in_color_space = JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, kQuality, TRUE);
  state.comp_info[0].h_samp_factor = state.comp_info[0].v_samp_factor = 1;  // Subsampled colour smears thin lines.
  jpeg_start_compress(&state, TRUE);
  for (int y = 0; y < image.height(); ++y) {
    auto* row = const_cast<uint8_t*>(image.pixel(0, y));
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);  // Flushes the stream.
  return {buffer, size};
}

}  // namespace planish::vision
