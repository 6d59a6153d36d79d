// A view of a YAML document.
#pragma once

#include <memory>
#include <string>
#include <vector>

struct yaml_document_s;
struct yaml_node_s;

namespace planish {

bool is_yaml_name(const std::string& path);  // By its extension, in any case.

// One node, or none. Asked for what it is not, it gives nothing.
class Yaml {
 public:
  // The root. Errors name the file and the line.
  static Yaml parse(std::string_view text, const std::string& name);

  int line() const;
  std::string text() const;                                   // Of a scalar; a null is empty.
  std::vector<Yaml> items() const;                            // Of a list.
  std::vector<std::pair<std::string, Yaml>> entries() const;  // Of a mapping.
  Yaml operator[](std::string_view key) const;                // The last of that key.

 private:
  Yaml at(int index) const;

  std::shared_ptr<yaml_document_s> document_;
  const yaml_node_s* node_ = nullptr;
};

}  // namespace planish
