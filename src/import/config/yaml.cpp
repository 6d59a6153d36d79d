#include "import/config/yaml.h"

#include <yaml.h>

#include <span>

#include "base/error.h"
#include "base/text_file.h"

namespace planish {

bool is_yaml_name(const std::string& path) {
  const std::string name = lower_case(path);
  return name.ends_with(".yaml") || name.ends_with(".yml");
}

Yaml Yaml::parse(std::string_view text, const std::string& name) {
  yaml_parser_t parser;
  if (!yaml_parser_initialize(&parser)) throw std::bad_alloc();
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> owner(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  Yaml root;
  root.document_ = {new yaml_document_t(), [](yaml_document_t* document) {
                      yaml_document_delete(document);
                      delete document;
                    }};
  if (yaml_parser_load(&parser, root.document_.get())) return root.at(1);
  const std::string_view problem = parser.problem ? parser.problem : "out of memory";
  if (parser.error == YAML_READER_ERROR) fail("cannot read {}: {}. Save it as UTF-8", name, problem);
  const std::vector<std::string_view> lines = lines_of(text);
  const size_t line = parser.problem_mark.line;
  const bool has_backslash = line < lines.size() && lines[line].find('\\') != std::string_view::npos;
  const bool at_tab = problem.find("tab") != std::string_view::npos || problem.ends_with("start any token");
  fail("{}, line {}: this is not YAML: {}{}", name, line + 1, problem,
       has_backslash ? ". Put a path with backslashes in single quotes"
       : at_tab      ? ". Indent with spaces, not tabs, and put a value that starts with a sign in quotes"
                     : "");
}

Yaml Yaml::at(int index) const {
  Yaml other = *this;
  other.node_ = yaml_document_get_node(document_.get(), index);
  return other;
}

int Yaml::line() const { return node_ ? static_cast<int>(node_->start_mark.line) + 1 : 0; }

std::string Yaml::text() const {
  if (!node_ || node_->type != YAML_SCALAR_NODE) return "";
  const auto& scalar = node_->data.scalar;
  const std::string value(reinterpret_cast<const char*>(scalar.value), scalar.length);
  return scalar.style == YAML_PLAIN_SCALAR_STYLE && (value == "~" || value == "null") ? "" : value;
}

std::vector<Yaml> Yaml::items() const {
  std::vector<Yaml> items;
  if (node_ && node_->type == YAML_SEQUENCE_NODE)
    for (const int item : std::span(node_->data.sequence.items.start, node_->data.sequence.items.top))
      items.push_back(at(item));
  return items;
}

std::vector<std::pair<std::string, Yaml>> Yaml::entries() const {
  std::vector<std::pair<std::string, Yaml>> entries;
  if (node_ && node_->type == YAML_MAPPING_NODE)
    for (const yaml_node_pair_t& pair : std::span(node_->data.mapping.pairs.start, node_->data.mapping.pairs.top))
      entries.emplace_back(at(pair.key).text(), at(pair.value));
  return entries;
}

Yaml Yaml::operator[](std::string_view key) const {
  Yaml found;
  for (const auto& [name, value] : entries())
    if (name == key) found = value;
  return found;
}

}  // namespace planish
