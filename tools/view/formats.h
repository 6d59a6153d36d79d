// A drawing as a file. Only the first needs no Graphviz.
#pragma once

#include "view/drawing.h"

namespace planish::view {

std::string dot_text(const Drawing& drawing);
std::string svg_text(const Drawing& drawing);   // The sheets side by side.
std::string html_text(const Drawing& drawing);  // A page that fetches nothing.

}  // namespace planish::view
