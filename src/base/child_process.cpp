// The child holds the reading end of a pipe, its lifeline, and we hold the other. When ours closes, the kernel signals
// that the pipe is ready, and the signal that we choose for that is SIGKILL. PR_SET_PDEATHSIG would not do: it comes
// when the thread that started the child ends, and posix_spawn() cannot ask for it.
#include "base/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <system_error>

namespace planish {
namespace {

[[noreturn]] void throw_system_error(int cause) { throw std::system_error(cause, std::generic_category()); }

pid_t spawn(std::vector<std::string> arguments, const std::vector<int>& descriptors, ChildProcess::Group group) {
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });
  // Above the child's own numbers, so that handing over one cannot replace another.
  const auto count = static_cast<int>(descriptors.size());
  std::deque<Descriptor> copies;
  for (const int descriptor : descriptors)
    if (copies.emplace_back(fcntl(descriptor, F_DUPFD_CLOEXEC, count)).number < 0 && errno != EBADF)
      throw_system_error(errno);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < count; ++number) {
    if (copies[number].number < 0) {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    } else {
      posix_spawn_file_actions_adddup2(&actions, copies[number].number, number);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (group == ChildProcess::Group::kItsOwn) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t id = 0;
  const int error = posix_spawnp(&id, pointers[0], &actions, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_system_error(error);
  return id;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> arguments, const std::vector<int>& descriptors, Group group) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_system_error(errno);
  const Descriptor theirs(ends[0]);
  lifeline_.number = ends[1];
  fcntl(theirs.number, F_SETSIG, SIGKILL);
  fcntl(theirs.number, F_SETFL, O_ASYNC);
  std::vector<int> all = descriptors;
  all.push_back(theirs.number);
  id_ = spawn(std::move(arguments), all, group);
  fcntl(theirs.number, F_SETOWN, id_);
}

ChildProcess::~ChildProcess() {
  if (id_ != 0) kill(id_, SIGKILL);
  wait();
}

int ChildProcess::wait() {
  while (id_ != 0 && waitpid(id_, &status_, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  return status_;
}

}  // namespace planish
