#include "import/nvinfer/config.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"
#include "import/config/yaml.h"

namespace planish::nvinfer {
namespace {

constexpr std::string_view kApplicationGroup = "primary-gie";

bool has_yaml_group(std::string_view text, std::string_view group) {
  const std::string start = fmt::format("{}:", group);
  return std::ranges::any_of(lines_of(text), [&](std::string_view line) { return line.starts_with(start); });
}

std::vector<IniSection> sections_in(const std::string& path) {
  const std::string text = read_text_file(path);
  if (has_ini_section(text, kProperty) || has_ini_section(text, kApplicationGroup)) return parse_ini(text, path);
  std::vector<IniSection> sections;
  for (const auto& [name, group] : Yaml::parse(text, path).entries()) {
    IniSection& section = sections.emplace_back(IniSection{name, group.line()});
    for (const auto& [key, value] : group.entries()) {
      section.options.push_back({key, value.text(), value.line()});
      for (const Yaml& item : value.items()) section.options.back().value += item.text() + ";";
    }
  }
  return sections;
}

}  // namespace

bool is_config(std::string_view text) {
  const auto has = [&](std::string_view group) { return has_ini_section(text, group) || has_yaml_group(text, group); };
  return has(kProperty) || has(kApplicationGroup);
}

Config::Config(std::string path) : path_(std::move(path)), sections_(sections_in(path_)) {
  if (groups().contains(std::string(kApplicationGroup)))
    fail("{} configures a whole deepstream-app. Give the config-file that its [{}] names: {}", path_, kApplicationGroup,
         text(kApplicationGroup, "config-file"));
}

std::set<std::string> Config::groups() const {
  std::set<std::string> names;
  for (const IniSection& section : sections_) names.insert(section.name);
  return names;
}

const IniOption* Config::find(std::string_view group, std::string_view key) const {
  const IniOption* last = nullptr;
  for (const IniSection& section : sections_)
    if (section.name == group)
      for (const IniOption& option : section.options)
        if (option.key == key) last = &option;
  return last;
}

std::string Config::text(std::string_view group, std::string_view key) {
  const IniOption* option = find(group, key);
  read_.insert(option);
  return option ? option->value : "";
}

std::vector<double> Config::numbers(std::string_view group, std::string_view key, double low, double high) {
  const std::string value = text(group, key);
  std::vector<double> numbers;
  for (const std::string_view item : split(std::string_view(value).substr(0, value.find('#')), ";")) {
    const std::string word = lower_case(item);
    numbers.push_back(word == "true" ? 1 : word == "false" ? 0 : parse_number(item).value_or(NAN));
    if (std::isnan(numbers.back()) || numbers.back() < low || numbers.back() > high)
      refuse(group, key, fmt::format("\"{:.80}\" is not a number from {} to {}", item, low, high));
  }
  return numbers;
}

std::optional<double> Config::number(std::string_view group, std::string_view key, double low, double high) {
  const std::vector<double> all = numbers(group, key, low, high);
  if (all.size() > 1) refuse(group, key, "it takes one number");
  return all.empty() ? std::nullopt : std::optional(all.front());
}

std::optional<int> Config::integer(std::string_view group, std::string_view key, int low, int high) {
  const std::optional<double> value = number(group, key, low, high);
  if (value && *value != std::floor(*value)) refuse(group, key, "it takes a whole number");
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

std::string Config::file(std::string_view key) {
  const std::string value = text(kProperty, key);
  return value.empty() ? "" : (std::filesystem::path(path_).parent_path() / value).string();
}

void Config::refuse(std::string_view group, std::string_view key, std::string_view why) const {
  const IniOption* option = find(group, key);
  PLANISH_ASSERT(option);
  fail("{}, line {}: {}: {}", path_, option->line, key, why);
}

void Config::report_unread() const {
  std::set<std::string> keys;
  for (const IniSection& section : sections_)
    for (const IniOption& option : section.options)
      if (!read_.contains(find(section.name, option.key)))
        keys.insert(section.name == kProperty ? option.key : fmt::format("[{}] {}", section.name, option.key));
  std::string list;
  for (const std::string& key : keys) list += (list.empty() ? "" : ", ") + key;
  if (!keys.empty()) notice(fmt::format("{}: these keys have no meaning here, and are ignored: {}", path_, list));
}

}  // namespace planish::nvinfer
