// Text files as people save them, and taking their lines apart.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace planish {

// A file's contents with '\n' for every line end, and without UTF-8's byte-order mark. Unset if they hold control
// characters, as binary files and UTF-16 do.
std::optional<std::string> decode_text(std::string_view contents);
// The same from a file. Fails with the path and the cause.
std::string read_text_file(const std::string& path);

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);  // Of ASCII letters.
// Each trimmed. Blank ones are kept, so that line number n is at n - 1.
std::vector<std::string_view> lines_of(std::string_view text);
// The pieces between any of the separators, trimmed, without the blank ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Unset unless the whole text is one finite decimal number.
std::optional<double> parse_number(std::string_view text);

}  // namespace planish
