#include "base/python_literal.h"

#include <algorithm>
#include <charconv>

namespace planish {
namespace {

using Kind = PythonLiteral::Kind;

constexpr int kMaxDepth = 16;  // Bounds the recursion.

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr uint32_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLead[trailing] | code >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

// Each reading function returns false on bad syntax.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  bool read(PythonLiteral& value, int depth) {
    if (depth > kMaxDepth) return false;
    if (take('{')) return read_items(value, '}', depth);
    if (take('[')) return read_items(value, ']', depth);
    if (take('(')) return read_items(value, ')', depth);
    if (take('\'')) return read_string(value, '\'');
    if (take('"')) return read_string(value, '"');
    value.text = cut(rest_.find_first_of(" \t\r\n,:'\"()[]{}"));
    return !value.text.empty();
  }

  bool at_end() {
    cut(rest_.find_first_not_of(" \t\r\n"));
    return rest_.empty();
  }

 private:
  std::string_view cut(size_t length) {
    const std::string_view front = rest_.substr(0, length);
    rest_.remove_prefix(front.size());
    return front;
  }

  bool take(char wanted) { return !at_end() && rest_.front() == wanted && !cut(1).empty(); }

  bool read_items(PythonLiteral& value, char close, int depth) {
    value.kind = close == '}' ? Kind::kDict : Kind::kSequence;
    while (!take(close)) {
      if (value.kind == Kind::kDict && !(read(value.keys.emplace_back(), depth + 1) && take(':'))) return false;
      if (!read(value.items.emplace_back(), depth + 1)) return false;
      if (!take(',')) return take(close);
    }
    return true;
  }

  bool read_string(PythonLiteral& value, char quote) {
    value.kind = Kind::kString;
    while (!rest_.empty()) {
      const char next = cut(1).front();
      if (next == quote) return true;
      if (next != '\\')
        value.text += next;
      else if (rest_.empty() || !read_escape(value.text))
        return false;
    }
    return false;
  }

  bool read_escape(std::string& text) {
    switch (const char letter = cut(1).front()) {
      case 'x': return read_code_point(text, 2);
      case 'u': return read_code_point(text, 4);
      case 'U': return read_code_point(text, 8);
      case 'n': text += '\n'; break;
      case 'r': text += '\r'; break;
      case 't': text += '\t'; break;
      default: text += letter;
    }
    return true;
  }

  bool read_code_point(std::string& text, size_t length) {
    const std::string_view digits = cut(length);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (end - digits.data() != length || code > 0x10ffff) return false;
    append_utf8(text, code);
    return true;
  }

  std::string_view rest_;
};

}  // namespace

std::optional<int64_t> PythonLiteral::integer() const {
  const size_t length = text.size() - (text.ends_with('L') ? 1 : 0);  // Python 2 wrote 3L.
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + length, value);
  if (error != std::errc() || end != text.data() + length) return std::nullopt;
  return value;
}

const PythonLiteral* PythonLiteral::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key, &PythonLiteral::text);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

std::optional<PythonLiteral> parse_python_literal(std::string_view text) {
  Parser parser(text);
  PythonLiteral value;
  if (!parser.read(value, 0) || !parser.at_end()) return std::nullopt;
  return value;
}

std::string python_list_literal(std::span<const std::string_view> items) {
  std::string text = "[";
  for (const std::string_view item : items) {
    text += text.size() > 1 ? ", '" : "'";
    for (const char c : item) text.append(c == '\'' || c == '\\', '\\').push_back(c);
    text += '\'';
  }
  return text + "]";
}

}  // namespace planish
