#include "view/program.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "base/child_process.h"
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
  const MemoryFile streams[] = {MemoryFile(input), MemoryFile(), MemoryFile()};
  int status = 0;
  try {
    status =
        ChildProcess(arguments, {streams[0].descriptor(), streams[1].descriptor(), streams[2].descriptor()}).wait();
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOENT)
      throw MissingProgram(fmt::format(
          "that needs the {} program, which is not on the PATH. Install it: apt install {}", arguments[0], package));
    fail("cannot start {}: {}", arguments[0], error.code().message());
  }
  if (status != 0) fail("{} failed: {:.400}", arguments[0], trimmed(streams[STDERR_FILENO].contents()));
  return streams[STDOUT_FILENO].contents();
}

}  // namespace planish::view
