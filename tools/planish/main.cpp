// The planish program. Whatever goes wrong, it ends with a message and an exit status, never with a signal.
#include <csignal>
#include <new>

#include "planish/commands.h"
#include "planish/console.h"

int main(int argc, char** argv) {
  using namespace planish::cli;
  // A closed pipe and a file size limit then show as failed writes.
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_IGN));
  try {
    show_notices_and_progress();
    return dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kBadInput;
}
