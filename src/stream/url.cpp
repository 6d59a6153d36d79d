#include "stream/url.h"

#include <strings.h>

#include <algorithm>
#include <cstring>

namespace planish::stream {
namespace {

constexpr std::string_view kAfterScheme = "://";
constexpr std::string_view kHidden = "***";
constexpr size_t kNowhere = std::string::npos;

bool suggests_a_secret(const std::string& name) {
  constexpr const char* kWords[] = {"user", "usr", "pas", "pw", "token", "key", "secret", "sig", "auth", "cred"};
  return std::ranges::any_of(kWords, [&](const char* word) { return strcasestr(name.c_str(), word) != nullptr; });
}

}  // namespace

bool is_url(std::string_view text) {
  const size_t end = text.find(kAfterScheme);
  return end != kNowhere && end > 1 &&
         std::ranges::all_of(text.substr(0, end), [](unsigned char c) { return std::isalnum(c) != 0; });
}

std::string without_secrets(std::string_view url) {
  std::string text(url);
  if (!is_url(url)) return text;
  const size_t start = text.find(kAfterScheme) + kAfterScheme.size();
  // People leave "@" and "/" unescaped in passwords, so all up to the last "@" goes, unless that is plainly in a path.
  const size_t at = text.rfind('@');
  if (at != kNowhere && at > start && text[text.find_first_of(":@/", start)] != '/')
    text.replace(start, at - start, kHidden);
  // Some cameras take their parameters in the path, with no "?".
  for (size_t equals = text.find('='); equals != kNowhere; equals = text.find('=', equals + 1)) {
    const size_t name = text.find_last_of("/?&;", equals) + 1;
    if (suggests_a_secret(text.substr(name, equals - name)))
      text.replace(equals + 1, text.find('&', equals) - equals - 1, kHidden);
  }
  return text;
}

std::string without_secrets_in(std::string_view message) {
  std::string text;
  while (!message.empty()) {
    const size_t end = std::min(message.find_first_of(" '\"("), message.size() - 1) + 1;
    text += without_secrets(message.substr(0, end));
    message.remove_prefix(end);
  }
  return text;
}

}  // namespace planish::stream
