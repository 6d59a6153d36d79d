#include "base/draft.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <random>

#include "base/descriptor.h"
#include "base/error.h"

namespace planish {
namespace {

[[noreturn]] void fail_to_write(const std::string& path) { fail("cannot write {}: {}", path, std::strerror(errno)); }

// The path's own name may be too long to add to.
std::string name_beside(std::filesystem::path path) {
  std::random_device random;
  return path.replace_filename(fmt::format(".planish-{:08x}{:08x}.tmp", random(), random()));
}

bool link_as(int descriptor, const std::string& name) {
  return linkat(AT_FDCWD, path_of_descriptor(descriptor).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

int open_draft(const std::string& path, std::string& temporary) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_to_write(path);
  } else if (!S_ISREG(status.st_mode)) {  // Renaming over a device or a pipe would replace it.
    fail("cannot write {}: it is {}", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  int descriptor =
      open(std::filesystem::path(path).replace_filename(".").c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor >= 0) return descriptor;
  const std::string name = name_beside(path);
  descriptor = open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write(path);
  temporary = name;
  return descriptor;
}

void write_draft(int descriptor, const std::string& path, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write(path);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void publish_draft(int descriptor, const std::string& path, std::string& temporary) {
  if (fdatasync(descriptor) != 0) fail_to_write(path);
  if (temporary.empty()) {
    if (link_as(descriptor, path)) return;
    // A link replaces nothing, so the whole file goes by way of a second name.
    const std::string name = name_beside(path);
    if (!link_as(descriptor, name)) fail_to_write(path);
    temporary = name;
  }
  if (rename(temporary.c_str(), path.c_str()) != 0) fail_to_write(path);
  temporary.clear();
}

}  // namespace planish
