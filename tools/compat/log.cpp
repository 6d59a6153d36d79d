#include "compat/log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "planish/console.h"

namespace planish::cli {
namespace {

std::string stamped(char level, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  std::array<char, 32> time = {};
  static_cast<void>(std::strftime(time.data(), time.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local)));
  std::string lines;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find('\n', at), text.size());
    lines += fmt::format("{}[{}] [{}] {}", at == 0 ? "" : "\n", time.data(), level, text.substr(at, end - at));
    at = end + 1;
  }
  return lines;
}

}  // namespace

void log_info(std::string_view text) { print(stamped('I', text) + '\n'); }
void log_warning(std::string_view text) { print_message(stamped('W', text)); }
void log_error(std::string_view text) { print_message(stamped('E', text)); }

}  // namespace planish::cli
