// Text as pixels.
#pragma once

#include <memory>

#include "vision/image.h"

namespace planish::vision {

// A TrueType or OpenType font. Copies share it, and any thread may use it.
class Font {
 public:
  Font();  // DejaVu Sans, which is built in: Latin, Greek, Cyrillic and more, but no Chinese, Japanese or Korean.
  explicit Font(const std::string& path);

  struct Ink {
    Size size;
    std::vector<uint8_t> coverage;  // Row by row, from 0 to 255.
  };
  // One line of UTF-8, `height` pixels high, from left to right.
  Ink render(std::string_view text, int height) const;
  bool has_glyphs_for(std::string_view text) const;

 private:
  struct Face;
  std::shared_ptr<const Face> face_;
};

}  // namespace planish::vision
