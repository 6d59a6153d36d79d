#include "base/log.h"

#include <fmt/core.h>

#include <mutex>

namespace planish {
namespace {

std::mutex mutex;
Listener current;

}  // namespace

void set_listener(Listener listener) {
  const std::lock_guard lock(mutex);
  current = std::move(listener);
}

void notice(std::string_view text) {
  const std::lock_guard lock(mutex);
  if (current.notice) return current.notice(text);
  fmt::print(stderr, "planish: {}\n", text);
}

void progress(std::string_view stage, size_t done, size_t total) {
  const std::lock_guard lock(mutex);
  if (current.progress) current.progress(stage, done, total);
}

}  // namespace planish
