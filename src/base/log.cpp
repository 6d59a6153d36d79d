#include "base/log.h"

#include <fmt/core.h>

#include <mutex>
#include <utility>

#include "base/progress_scope.h"

namespace planish {
namespace {

std::mutex mutex;
Listener current;
thread_local const Listener* scoped = nullptr;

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

ProgressScope::ProgressScope(const Listener& listener) : outer_(std::exchange(scoped, &listener)) {}
ProgressScope::~ProgressScope() { scoped = outer_; }

void progress(std::string_view stage, size_t done, size_t total) {
  if (scoped) return scoped->progress(stage, done, total);
  const std::lock_guard lock(mutex);
  if (current.progress) current.progress(stage, done, total);
}

}  // namespace planish
