#include "planish/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/log.h"

namespace planish::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::seconds kLineInterval{5};
constexpr size_t kBarWidth = 24;

// Progress comes from the library's threads too.
struct Screen {
  std::mutex mutex;
  bool bar_shown = false;
  Clock::time_point last_progress;
  std::set<std::string, std::less<>> stages_announced;
};

Screen& screen() {
  static Screen instance;
  return instance;
}

// If standard error cannot be written, there is nowhere to say so.
void write_error_stream(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

void erase_bar() {
  if (screen().bar_shown) write_error_stream("\r\033[K");
  screen().bar_shown = false;
}

// In parts, since it must not allocate: it also reports that memory ran out.
void write_message(std::string_view prefix, std::string_view message) {
  const std::lock_guard lock(screen().mutex);
  erase_bar();
  for (const std::string_view part : {prefix, message, std::string_view("\n")}) write_error_stream(part);
}

void show_bar(std::string_view stage, size_t done, size_t total) {
  Screen& state = screen();
  const std::lock_guard lock(state.mutex);
  if (done >= total) return erase_bar();
  if (state.bar_shown && Clock::now() - state.last_progress < kBarInterval) return;
  std::string line =
      fmt::format("{} [{:<{}}] {}/{}", stage, std::string(done * kBarWidth / total, '#'), kBarWidth, done, total);
  // A line that wrapped could not be erased.
  if (winsize window = {}; ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
    line = line.substr(0, window.ws_col - 1);
  write_error_stream("\r" + line + "\033[K");
  state.bar_shown = true;
  state.last_progress = Clock::now();
}

void show_line(std::string_view stage, size_t done, size_t total) {
  Screen& state = screen();
  const std::lock_guard lock(state.mutex);
  const bool is_new = state.stages_announced.emplace(stage).second;
  if (total == 0 || (!is_new && Clock::now() - state.last_progress < kLineInterval)) return;
  write_error_stream(fmt::format("planish: {}: {} of {}\n", stage, done, total));
  state.last_progress = Clock::now();
}

}  // namespace

void show_notices_and_progress(void (*write_notice)(std::string_view text)) {
  const auto plainly = [](std::string_view text) { write_message("planish: ", text); };
  set_listener({.notice = write_notice ? write_notice : +plainly,
                .progress = isatty(STDERR_FILENO) != 0 ? show_bar : show_line});
}

void print(std::string_view text) {
  const std::lock_guard lock(screen().mutex);
  erase_bar();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail("cannot write to standard output: {}", std::strerror(errno));
}

void print_message(std::string_view line) { write_message("", line); }
void print_error(std::string_view message) { write_message("planish: error: ", message); }

}  // namespace planish::cli
