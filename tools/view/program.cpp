#include "view/program.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text_file.h"

namespace planish::view {
namespace {

// With files for its streams, neither side can block the other.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {}) : descriptor_(memfd_create("planish", MFD_CLOEXEC)) {
    if (descriptor_ < 0 || pwrite(descriptor_, contents.data(), contents.size(), 0) != std::ssize(contents))
      fail("cannot make a file in memory: {}", std::strerror(errno));
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::string contents() const {
    std::string text(lseek(descriptor_, 0, SEEK_END), '\0');
    if (pread(descriptor_, text.data(), text.size(), 0) != std::ssize(text))
      fail("cannot read a file in memory: {}", std::strerror(errno));
    return text;
  }

 private:
  int descriptor_;
};

}  // namespace

std::string run_program(std::vector<std::string> arguments, std::string_view input, std::string_view package) {
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });
  const MemoryFile streams[] = {MemoryFile(input), MemoryFile(), MemoryFile()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < 3; ++number)
    posix_spawn_file_actions_adddup2(&actions, streams[number].descriptor(), number);
  pid_t process = 0;
  const int error = posix_spawnp(&process, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT)
    throw MissingProgram(fmt::format("that needs the {} program, which is not on the PATH. Install it: apt install {}",
                                     arguments[0], package));
  if (error != 0) fail("cannot start {}: {}", arguments[0], std::strerror(error));
  int status = 0;
  waitpid(process, &status, 0);
  if (status != 0) fail("{} failed: {:.400}", arguments[0], trimmed(streams[STDERR_FILENO].contents()));
  return streams[STDOUT_FILENO].contents();
}

}  // namespace planish::view
