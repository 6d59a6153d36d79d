// A file descriptor that closes itself.
#pragma once

#include <unistd.h>

#include <string>

namespace planish {

struct Descriptor {
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

// By this a process opens the file behind one of its own descriptors, even a file that has no name.
inline std::string path_of_descriptor(int number) { return "/proc/self/fd/" + std::to_string(number); }

}  // namespace planish
