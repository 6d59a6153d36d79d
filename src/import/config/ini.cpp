#include "import/config/ini.h"

#include <algorithm>

#include "base/error.h"
#include "base/text_file.h"

namespace planish {
namespace {

// Empty if the line opens none.
std::string_view section_name(std::string_view line) {
  const size_t end = line.find(']');
  return line.starts_with('[') && end != std::string_view::npos ? trimmed(line.substr(1, end - 1)) : "";
}

}  // namespace

std::vector<IniSection> parse_ini(std::string_view text, const std::string& file) {
  std::vector<IniSection> sections;
  int number = 0;
  for (const std::string_view line : lines_of(text)) {
    ++number;
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const size_t equals = line.find('=');
    if (const std::string_view name = section_name(line); !name.empty())
      sections.push_back({std::string(name), number});
    else if (equals == std::string_view::npos)
      fail("{}, line {}: \"{:.80}\" is neither a [section] nor key=value. Start a comment with #", file, number, line);
    else if (sections.empty())
      fail("{}, line {}: \"{:.80}\" comes before the first [section]", file, number, line);
    else
      sections.back().options.push_back(
          {std::string(trimmed(line.substr(0, equals))), std::string(trimmed(line.substr(equals + 1))), number});
  }
  return sections;
}

bool has_ini_section(std::string_view text, std::string_view name) {
  return std::ranges::any_of(lines_of(text), [&](std::string_view line) { return section_name(line) == name; });
}

}  // namespace planish
