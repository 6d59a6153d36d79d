// fuzz_replay TARGET FILE...: what the fuzzer does with each file, in a build that has no libFuzzer. It prints a line
// for each: the path, a tab, and "ok" or the first line of the error. A finding ends the program.
#include <cstdio>

#include "fuzz/target.h"

int main(int count, char** arguments) {
  using namespace planish;
  if (count < 3) {
    std::fputs("Usage: fuzz_replay TARGET FILE...\n", stderr);
    return 2;
  }
  const fuzz::FuzzTarget& target = fuzz::target_named(arguments[1]);
  fuzz::lower_limits();
  for (const char* path : std::span(arguments, count).subspan(2)) {
    const std::string verdict = refusal_of(target, Bytes::map_file(path).text()).value_or("ok");
    fmt::print("{}\t{}\n", path, verdict.substr(0, verdict.find_first_of("\r\n")));
    std::fflush(stdout);
  }
}
