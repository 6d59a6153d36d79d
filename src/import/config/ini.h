// Text made of [section] and key=value lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace planish {

struct IniOption {
  std::string key;
  std::string value;
  int line = 0;
};

struct IniSection {
  std::string name;
  int line = 0;
  std::vector<IniOption> options;  // In order, repeats included.
};

// Lines that start with '#' or ';' are comments, and blanks around a name, key or value do not count. Errors name the
// file and the line.
std::vector<IniSection> parse_ini(std::string_view text, const std::string& file);

// Whether any line opens this section. The rest of the text may be anything.
bool has_ini_section(std::string_view text, std::string_view name);

}  // namespace planish
