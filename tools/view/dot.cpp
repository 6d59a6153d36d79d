#include "base/error.h"
#include "view/formats.h"

namespace planish::view {
namespace {

// Graphviz reads entities and backslashes in a label.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter == '\n' ? "\\n" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return result;
}

std::string statement(int index, const Box& box) {
  std::string label = escaped(abridged(box.title));
  for (const std::string& line : box.lines) label += "\\n" + escaped(abridged(line));
  const Colours colours = colours_of(box);
  return fmt::format("  n{} [label=\"{}\", fillcolor=\"{}\", color=\"{}\"{}];\n", index, label, colours.fill,
                     colours.line, box.mark == Mark::kNone ? "" : ", penwidth=2");
}

}  // namespace

std::string dot_text(const Drawing& drawing) {
  std::string text =
      "digraph model {\n  fontname=\"sans-serif\";\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=11];\n"
      "  edge [color=\"#8592a6\", arrowsize=0.6];\n";
  for (const Sheet& sheet : drawing.sheets) {
    if (sheet.owner != kNoBox)
      text += fmt::format("  subgraph cluster_{} {{\n  label=\"{}\";\n", sheet.begin, escaped(abridged(sheet.title)));
    for (int box = sheet.begin; box < sheet.end; ++box) text += statement(box, drawing.boxes[box]);
    for (const Edge& edge : sheet.edges)
      text +=
          fmt::format("  n{} -> n{}{};\n", edge.from, edge.to, edge.marked ? " [color=\"#dc2626\", penwidth=2]" : "");
    if (sheet.owner != kNoBox) text += fmt::format("  }}\n  n{} -> n{} [style=dashed];\n", sheet.owner, sheet.begin);
  }
  return text + "}\n";
}

}  // namespace planish::view
