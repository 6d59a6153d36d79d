// Fills in page.html. The script finds what it needs in one JSON value, and sets it only as text.
#include "base/error.h"
#include "view/formats.h"
#include "view/svg.h"
#include "view_assets.h"

namespace planish::view {
namespace {

// With no "<", which could end the element that holds it.
std::string json(const std::string& text) {
  std::string result = "\"";
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (letter == '\n' || letter == '<')
      result += letter == '<' ? "\\u003c" : "\\n";
    else
      result += letter;
  }
  return result + '"';
}

std::string json(const Row& row) { return fmt::format("[{},{},{}]", json(row.key), json(row.value), row.link); }
std::string json(const Section& section);

template <class T>
std::string json(const std::vector<T>& items) {
  std::string text = "[";
  for (const T& item : items) text += (&item == items.data() ? "" : ",") + json(item);
  return text + "]";
}

std::string json(const Section& section) { return fmt::format("[{},{}]", json(section.title), json(section.rows)); }

std::string data_of(const Drawing& drawing, const Layout& layout) {
  std::string sheets, boxes;
  for (size_t i = 0; i < drawing.sheets.size(); ++i) {
    const Sheet& sheet = drawing.sheets[i];
    sheets += fmt::format(R"({}{{"title":{},"owner":{},"begin":{},"end":{},"width":{:.0f},"height":{:.0f}}})",
                          i == 0 ? "" : ",\n", json(sheet.title), sheet.owner, sheet.begin, sheet.end,
                          layout.sheets[i].width, layout.sheets[i].height);
  }
  for (size_t i = 0; i < drawing.boxes.size(); ++i) {
    const Box& box = drawing.boxes[i];
    const Rectangle& place = layout.boxes[i];
    const Colours colours = colours_of(box);
    boxes += fmt::format(R"({}{{"title":{},"name":{},"terms":{},"details":{},"colour":"{}","timed":{},)"
                         R"("x":{:.0f},"y":{:.0f},"width":{},"height":{}}})",
                         i == 0 ? "" : ",\n", json(box.title), json(box.name), json(box.terms), json(box.details),
                         box.heat >= 0 ? colours.fill : colours.line, box.heat >= 0, place.corner.x, place.corner.y,
                         place.width, place.height);
  }
  return fmt::format(R"({{"title":{},"problem":{},"overview":{},"sheets":[{}],"boxes":[{}]}})", json(drawing.title),
                     json(drawing.problem), json(drawing.overview), sheets, boxes);
}

}  // namespace

std::string html_text(const Drawing& drawing) {
  const Layout layout = lay_out(drawing);
  std::string sheets;
  for (size_t i = 0; i < drawing.sheets.size(); ++i) sheets += "<g>\n" + svg_bands(drawing, layout, i) + "</g>\n";
  return fmt::format(kPageHtml, fmt::arg("title", xml_text(drawing.title)), fmt::arg("style", kPageCss),
                     fmt::arg("definitions", svg_definitions()), fmt::arg("sheets", sheets),
                     fmt::arg("data", data_of(drawing, layout)), fmt::arg("script", kPageJs));
}

}  // namespace planish::view
