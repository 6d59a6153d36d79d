// For LD_PRELOAD. Counts the calls that change a file or talk to a child, and has $MISHAP strike at number $MISHAP_AT:
//
//   kill  The process dies by SIGKILL, in the middle of the call if that is a write.
//   full  The disk fills up, likewise, and stays full.
//
// With $MISHAP_NAMED, no folder can hold a file that has no name, as on NFS.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_int calls_left;
static bool kills;

__attribute__((constructor)) static void start(void) {
  calls_left = atoi(getenv("MISHAP_AT"));
  kills = strcmp(getenv("MISHAP"), "kill") == 0;
  unsetenv("LD_PRELOAD");  // Children are spared.
}

static bool struck(void) {
  const int left = calls_left--;
  if (left > 0) return false;
  if (left == 0) fputs("MISHAP\n", stderr);
  if (kills) raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

int open(const char* path, int flags, ...) {
  const bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
  if (!nameless && !(flags & O_CREAT)) return REAL(open)(path, flags);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  if (nameless && getenv("MISHAP_NAMED")) return errno = EOPNOTSUPP, -1;
  return struck() ? -1 : REAL(open)(path, flags, mode);
}

ssize_t write(int file, const void* data, size_t size) {
  if (file <= STDERR_FILENO) return REAL(write)(file, data, size);
  if (calls_left != 0) return struck() ? -1 : REAL(write)(file, data, size);
  const ssize_t written = REAL(write)(file, data, size / 2);
  struck();
  return written;
}

int fdatasync(int file) { return struck() ? -1 : 0; }  // Only a power cut would show that it is left out.

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return struck() ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rename(const char* from, const char* to) { return struck() ? -1 : REAL(rename)(from, to); }

ssize_t send(int socket, const void* data, size_t size, int flags) {
  if (kills) struck();
  return REAL(send)(socket, data, size, flags);
}
