// Errors that reach the user, and assertions for our own bugs.
#pragma once

#include <fmt/core.h>

#include <stdexcept>

namespace planish {

// A bad model, file or input. The message says where, what was found, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_internal_error(const char* condition, const char* file, int line);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(format, fmt::make_format_args(args...));
}

}  // namespace planish

// Always on. It throws, so that a bug of ours never takes the caller's process down.
#define PLANISH_ASSERT(condition) \
  ((condition) ? static_cast<void>(0) : ::planish::throw_internal_error(#condition, __FILE_NAME__, __LINE__))
