// The planish program. Whatever goes wrong, it ends with a message and an exit status, never with a signal.
#include <csignal>
#include <new>

#include "compat/programs.h"
#include "planish/commands.h"
#include "planish/console.h"

int main(int argc, char** argv) {
  using namespace planish::cli;
  // A closed pipe and a file size limit then show as failed writes.
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_IGN));
  try {
    show_notices_and_progress();
    for (int at = 0; at < std::min(argc, 2); ++at) {
      const std::span arguments(argv + at, argv + argc);
      const std::string_view path = argv[at], name = at == 0 ? path.substr(path.rfind('/') + 1) : path;
      if (name == "trtexec") return trtexec(arguments);
      if (name == "onnx2trt") return onnx2trt(arguments);
    }
    if (argc > 1 && std::string_view(argv[1]) == "ray") {
      print_error("`planish ray` is part of the Python package: install that with its extra, [ray]");
      return kBadUsage;
    }
    return dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kBadInput;
}
