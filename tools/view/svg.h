// The SVG that the page and the picture share.
#pragma once

#include "view/layout.h"

namespace planish::view {

std::string xml_text(std::string_view text);
std::string svg_definitions();  // The style sheet and the arrowhead.
// A group for each band, and in it one for each box, whose id is "b" and its number.
std::string svg_bands(const Drawing& drawing, const Layout& layout, size_t sheet);

}  // namespace planish::view
