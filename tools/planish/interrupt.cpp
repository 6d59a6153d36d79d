#include "planish/interrupt.h"

#include <unistd.h>

#include <csignal>
#include <string_view>

#include "planish/commands.h"

namespace planish::cli {
namespace {

std::atomic<bool> deferred = false, interrupted = false;

// Only a second Ctrl-C at a terminal insists: timeout(1) and service managers send their one signal twice.
void on_signal(int number) {
  const bool again = interrupted.exchange(true);
  if (deferred && !(again && number == SIGINT && isatty(STDERR_FILENO) != 0)) return;
  constexpr std::string_view kMessage = "\nplanish: error: interrupted\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kBadInput);
}

}  // namespace

const std::atomic<bool>& catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  return interrupted;
}

void defer_interrupts() { deferred = true; }

}  // namespace planish::cli
