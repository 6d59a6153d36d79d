#include "vision/font.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/file.h"

#define STBTT_STATIC
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>

// The build machine's copy, so that the program needs no font where it runs.
asm(".pushsection .rodata\n"
    "planish_font: .incbin \"" PLANISH_FONT_FILE
    "\"\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const unsigned char planish_font[];

namespace planish::vision {
namespace {

// Bytes that are not UTF-8 give some character or other, which does no harm in a picture.
std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  for (const unsigned char byte : text) {
    if ((byte & 0xc0) == 0x80 && !characters.empty())
      characters.back() = (characters.back() << 6 | (byte & 0x3f)) & 0x1fffff;
    else
      characters += static_cast<char32_t>(byte & (0x7f >> std::countl_one(byte)));
  }
  return characters;
}

// Where the file's first font starts, or -1. stb_truetype checks no bounds, so one that is cut short must not reach it.
int whole_font_in(const Bytes& file) {
  constexpr size_t kHeaderBytes = 12, kEntryBytes = 16;
  auto* bytes = reinterpret_cast<stbtt_uint8*>(const_cast<std::byte*>(file.data()));
  const int start = file.size() < kHeaderBytes + kEntryBytes ? -1 : stbtt_GetFontOffsetForIndex(bytes, 0);
  if (start < 0 || start + kHeaderBytes > file.size()) return -1;
  for (size_t table = 0; table < ttUSHORT(bytes + start + 4); ++table) {
    const size_t entry = start + kHeaderBytes + table * kEntryBytes;
    if (entry + kEntryBytes > file.size()) return -1;
    if (size_t{ttULONG(bytes + entry + 8)} + ttULONG(bytes + entry + 12) > file.size()) return -1;
  }
  return start;
}

}  // namespace

struct Font::Face {
  Bytes file;
  stbtt_fontinfo info = {};
};

Font::Font() {
  const auto face = std::make_shared<Face>();
  PLANISH_ASSERT(stbtt_InitFont(&face->info, planish_font, 0) != 0);
  face_ = face;
}

Font::Font(const std::string& path) {
  const auto face = std::make_shared<Face>(Face{Bytes::map_file(path)});
  const int start = whole_font_in(face->file);
  if (start < 0 || stbtt_InitFont(&face->info, reinterpret_cast<const unsigned char*>(face->file.data()), start) == 0)
    fail("cannot read {}: it is not a whole TrueType or OpenType font", path);
  face_ = face;
}

Font::Ink Font::render(std::string_view text, int height) const {
  const stbtt_fontinfo* info = &face_->info;
  const float scale = stbtt_ScaleForPixelHeight(info, static_cast<float>(height));
  const auto in_pixels = [scale](int units) {
    return static_cast<int>(std::lround(static_cast<float>(units) * scale));
  };
  const auto advance_of = [&](char32_t character) {
    int units = 0;
    stbtt_GetCodepointHMetrics(info, static_cast<int>(character), &units, nullptr);
    return in_pixels(units);
  };
  int ascent = 0;
  stbtt_GetFontVMetrics(info, &ascent, nullptr, nullptr);

  const std::u32string characters = characters_of(text);
  Ink ink{{0, height}};
  for (const char32_t character : characters) ink.size.width += advance_of(character);
  ink.coverage.resize(ink.size.width * height);
  int pen = 0;
  for (const char32_t character : characters) {
    int width = 0, rows = 0, left = 0, top = 0;
    unsigned char* glyph =
        stbtt_GetCodepointBitmap(info, scale, scale, static_cast<int>(character), &width, &rows, &left, &top);
    left += pen;
    top += in_pixels(ascent);
    for (int y = std::max(top, 0); y < std::min(top + rows, height); ++y)
      for (int x = std::max(left, 0); x < std::min(left + width, ink.size.width); ++x) {
        uint8_t& dot = ink.coverage[y * ink.size.width + x];
        dot = std::max(dot, glyph[(y - top) * width + x - left]);
      }
    stbtt_FreeBitmap(glyph, nullptr);
    pen += advance_of(character);
  }
  return ink;
}

bool Font::has_glyphs_for(std::string_view text) const {
  return std::ranges::all_of(characters_of(text), [this](char32_t character) {
    return stbtt_FindGlyphIndex(&face_->info, static_cast<int>(character)) != 0;
  });
}

}  // namespace planish::vision
