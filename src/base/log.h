// Notices and progress. The library prints nothing itself unless no listener is set.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace planish {

struct Listener {
  std::function<void(std::string_view text)> notice;  // Unset: a line on standard error.
  // May throw, to cancel the work. Unset: silence.
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
};

// For the whole process. Calls to the listener never overlap.
void set_listener(Listener listener);

// Something the user should know that is not an error.
void notice(std::string_view text);
void progress(std::string_view stage, size_t done, size_t total);

}  // namespace planish
