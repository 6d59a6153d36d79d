// The configuration of DeepStream's nvinfer element, in its key=value or its YAML form.
#pragma once

#include <optional>
#include <set>

#include "import/config/ini.h"

namespace planish::nvinfer {

// Whether a text file is one, or a deepstream-app's, which leads to one.
bool is_config(std::string_view text);

// The last of a key counts. Errors name the file, the line and the key.
class Config {
 public:
  explicit Config(std::string path);

  const std::string& path() const { return path_; }
  std::set<std::string> groups() const;

  // These note that the key has been read. Where it is absent, they give nothing.
  std::string text(std::string_view group, std::string_view key);
  std::vector<double> numbers(std::string_view group, std::string_view key, double low, double high);
  std::optional<double> number(std::string_view group, std::string_view key, double low, double high);
  std::optional<int> integer(std::string_view group, std::string_view key, int low, int high);
  std::string file(std::string_view key);  // Of [property]. A relative path starts at the config's folder.

  [[noreturn]] void refuse(std::string_view group, std::string_view key, std::string_view why) const;
  // One notice, of the keys that nothing has read.
  void report_unread() const;

 private:
  const IniOption* find(std::string_view group, std::string_view key) const;

  std::string path_;
  std::vector<IniSection> sections_;
  std::set<const IniOption*> read_;
};

inline constexpr std::string_view kProperty = "property";

}  // namespace planish::nvinfer
