// The most that allocate_host() gives at once.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace planish {

// In bytes: the machine's memory. The kernel may promise more, and kill the process when it is used. Only a fuzzer
// changes it.
inline int64_t& largest_host_allocation() {
  static int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace planish
