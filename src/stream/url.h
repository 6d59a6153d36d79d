// The addresses of streams, which often hold passwords.
#pragma once

#include <string>
#include <string_view>

namespace planish::stream {

bool is_url(std::string_view text);  // "scheme://..."

// With "***" for the user and password, and for the value of each parameter whose name suggests a secret. Anything but
// a URL comes back as it is.
std::string without_secrets(std::string_view url);
// The same for each URL in a message.
std::string without_secrets_in(std::string_view message);

}  // namespace planish::stream
