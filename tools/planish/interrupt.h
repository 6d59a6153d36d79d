// Ctrl-C, and the signals that ask a program to end.
#pragma once

#include <atomic>

namespace planish::cli {

// From now on they end the program at once, with a message and kBadInput.
const std::atomic<bool>& catch_interrupts();
// From now on the first only sets the flag that catch_interrupts() returned, so that the work can wind down.
void defer_interrupts();

}  // namespace planish::cli
