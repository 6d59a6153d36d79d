#include "base/text_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <locale>

#include "base/error.h"
#include "base/file.h"

namespace planish {

std::optional<std::string> decode_text(std::string_view contents) {
  if (contents.starts_with("\xef\xbb\xbf")) contents.remove_prefix(3);
  if (contents.ends_with('\x1a')) contents.remove_suffix(1);  // DOS's `copy` ends a file with it.
  std::string text;
  char previous = 0;
  for (const char c : contents) {
    if (static_cast<uint8_t>(c) < ' ' && (c < '\t' || c > '\r')) return std::nullopt;
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

std::string read_text_file(const std::string& path) {
  std::optional<std::string> text = decode_text(Bytes::map_file(path).text());
  if (!text)
    fail("cannot read {}: it is not UTF-8 text. If it is UTF-16, as PowerShell writes, save it as UTF-8", path);
  return std::move(*text);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n\v\f\r";
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";  // It comes along with text copied from a web page.
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = std::tolower(c, std::locale::classic());
  return result;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    lines.push_back(trimmed(text.substr(at, end - at)));
  }
  return lines;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find_first_of(separators, at), text.size());
    if (const std::string_view piece = trimmed(text.substr(at, end - at)); !piece.empty()) pieces.push_back(piece);
  }
  return pieces;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

}  // namespace planish
