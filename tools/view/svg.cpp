#include "view/svg.h"

#include <algorithm>

#include "base/error.h"
#include "view/formats.h"
#include "view_assets.h"

namespace planish::view {
namespace {

constexpr double kMargin = 32;

std::string box_markup(int index, const Box& box, const Rectangle& place) {
  constexpr std::string_view kMarks[] = {"", " path", " cause", " failed"};
  const Colours colours = colours_of(box);
  std::string text = fmt::format(
      R"svg(<g id="b{}" class="box{}{}" transform="translate({:.0f},{:.0f})"><rect width="{}" height="{}" rx="{}" )svg"
      R"(fill="{}" stroke="{}"/><text class="title" x="{}" y="18" fill="{}">{}</text>)",
      index, box.family == Family::kFree ? " free" : "", kMarks[static_cast<size_t>(box.mark)], place.corner.x,
      place.corner.y, place.width, place.height, box.family == Family::kTensor ? 14 : 5, colours.fill, colours.line,
      kPadding, colours.ink, xml_text(abridged(box.title)));
  double y = kTitleHeight - 4;
  for (const std::string& line : box.lines)
    text += fmt::format(R"(<text x="{}" y="{}">{}</text>)", kPadding, y += kLineHeight, xml_text(abridged(line)));
  return text + "</g>\n";
}

std::string curve_markup(const Curve& curve) {
  std::string path;
  for (size_t i = 0; i < curve.points.size(); ++i)
    path += fmt::format("{}{:.0f},{:.0f}", i == 0 ? 'M' : i == 1 ? 'C' : ' ', curve.points[i].x, curve.points[i].y);
  return fmt::format("<path class=\"edge from{} to{}{}{}\" d=\"{}\"/>\n", curve.from, curve.to,
                     curve.arrives ? " arrow" : "", curve.marked ? " path" : "", path);
}

std::string label_markup(const Label& label) {
  return fmt::format(R"svg(<g class="far{}" data-link="{}" transform="translate({:.0f},{:.0f})">)svg"
                     R"(<rect width="{}" height="{}" rx="10"/><text x="{}" y="{}">{}</text></g>)",
                     label.marked ? " path" : "", label.link, label.place.corner.x, label.place.corner.y,
                     label.place.width, label.place.height, kPadding, kLineHeight, xml_text(label.text));
}

}  // namespace

std::string xml_text(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    if (letter == '<' || letter == '>' || letter == '&')
      result += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : "&amp;";
    else
      result += letter;
  }
  return result;
}

std::string svg_definitions() {
  return fmt::format(R"(<defs><style>{}</style><marker id="arrow" viewBox="0 0 8 8" refX="7.5" refY="4" )"
                     R"(markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">)"
                     R"(<path d="M0,0.8L8,4L0,7.2z" fill="#64748b"/></marker></defs>)",
                     kGraphCss);
}

std::string svg_bands(const Drawing& drawing, const Layout& layout, size_t sheet) {
  std::string text;
  for (const PlacedBand& band : layout.sheets[sheet].bands) {
    text += fmt::format("<g class=\"band\" data-top=\"{:.0f}\" data-bottom=\"{:.0f}\">\n", band.top, band.bottom);
    for (const Curve& curve : band.curves) text += curve_markup(curve);
    for (const Label& label : band.labels) text += label_markup(label);
    for (const int box : band.boxes) text += box_markup(box, drawing.boxes[box], layout.boxes[box]);
    text += "</g>\n";
  }
  return text;
}

std::string svg_text(const Drawing& drawing) {
  constexpr double kCaptionWidth = 320;
  const Layout layout = lay_out(drawing);
  std::string body;
  double x = kMargin, height = 0;
  for (size_t i = 0; i < drawing.sheets.size(); ++i) {
    body += fmt::format("<g transform=\"translate({:.0f},{})\"><text class=\"title\" y=\"-20\">{}</text>\n{}</g>\n", x,
                        2 * kMargin, xml_text(abridged(i == 0 ? drawing.title : drawing.sheets[i].title)),
                        svg_bands(drawing, layout, i));
    x += std::max(layout.sheets[i].width, kCaptionWidth) + kMargin;
    height = std::max(height, layout.sheets[i].height);
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" viewBox=\"0 0 {0:.0f} "
      "{1:.0f}\">\n"
      "{2}<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{3}</svg>\n",
      x, height + 3 * kMargin, svg_definitions(), body);
}

}  // namespace planish::view
