// planish-worker, which the library starts: see backend/worker.h.
#include <sys/resource.h>

#include <csignal>

#include "cuda/compiler.h"
#include "engine/tuning_worker.h"

int main(int argc, char** argv) {
  const std::string_view job = argc == 3 && argv[2] == std::string_view(PLANISH_VERSION) ? argv[1] : "";
  if (job != "compile" && job != "tune") {
    fmt::print(stderr, "This program is only for Planish {} to start.\n", PLANISH_VERSION);
    return 2;
  }
  // A crash here is expected, and a deadline must end it whatever the parent does with that signal.
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  const sigset_t none = {};
  sigprocmask(SIG_SETMASK, &none, nullptr);
  static_cast<void>(std::signal(SIGALRM, SIG_DFL));
  // A terminal or a service manager sends these to us too. They are no tactic's fault, and the parent's to act on.
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) static_cast<void>(std::signal(number, SIG_IGN));
  planish::send_to_parent({});
  if (job == "compile") planish::cuda::serve_compilations();
  planish::serve_tuning();
}
