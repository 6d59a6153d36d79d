#include "vision/dataset_yaml.h"

#include <cmath>

#include "base/error.h"
#include "base/text_file.h"

namespace planish::vision {
namespace {

// A list, or a mapping from class numbers in any order.
std::vector<std::string> names_in(const Yaml& node, const std::string& path) {
  const auto entries = node.entries();
  std::vector<std::string> names(entries.size());
  std::vector<bool> named(names.size());
  for (const auto& [key, name] : entries) {
    const double number = parse_number(key).value_or(-1);
    const auto index = static_cast<size_t>(std::fmin(std::fabs(number), static_cast<double>(names.size())));
    if (index == names.size() || static_cast<double>(index) != number || named[index])
      fail("{}, line {}: the {} names must be numbered from 0 to {}, each once, but this one has \"{}\"", path,
           name.line(), names.size(), names.size() - 1, key);
    names[index] = name.text();
    named[index] = true;
  }
  for (const Yaml& name : node.items()) names.push_back(name.text());
  return names;
}

}  // namespace

DatasetYaml read_dataset_yaml(const std::string& path) {
  const Yaml root = Yaml::parse(read_text_file(path), path);
  DatasetYaml yaml{.names = names_in(root["names"], path),
                   .root = root["path"].text(),
                   .has_key_points = !root["kpt_shape"].items().empty()};
  if (const Yaml count = root["nc"];
      !yaml.names.empty() && !count.text().empty() && parse_number(count.text()) != yaml.names.size())
    fail("{}, line {}: nc is {}, but there are {} names", path, count.line(), count.text(), yaml.names.size());
  for (const char* key : {"train", "val", "test"}) {
    const Yaml split = root[key];
    if (!split.text().empty()) yaml.splits[key].push_back(split.text());
    for (const Yaml& item : split.items()) yaml.splits[key].push_back(item.text());
  }
  return yaml;
}

}  // namespace planish::vision
