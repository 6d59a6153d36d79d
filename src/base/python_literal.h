// Python's literals, in which .npy headers and the metadata of YOLO exports are written.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace planish {

struct PythonLiteral {
  enum class Kind { kAtom, kString, kSequence, kDict };  // An atom is a number, True, False or None.

  Kind kind = Kind::kAtom;
  std::string text;                  // An atom as written, or a string in UTF-8.
  std::vector<PythonLiteral> items;  // Of a list or a tuple, or the values of a dict.
  std::vector<PythonLiteral> keys;   // Of a dict.

  std::optional<int64_t> integer() const;                 // Of an atom, or of a string of digits.
  const PythonLiteral* find(std::string_view key) const;  // Null if absent.
};

// Unset if the text is not exactly one literal.
std::optional<PythonLiteral> parse_python_literal(std::string_view text);

// ['person', 'bicycle']. The items have no line ends.
std::string python_list_literal(std::span<const std::string_view> items);

}  // namespace planish
