// A worker's standard input is a socket, for messages both ways: a count, then each text after its length.
#include "backend/worker.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/installation.h"

namespace planish {
namespace {

// False if the other end is gone.
template <class Byte, class Transfer>
bool transfer_all(Byte* data, size_t size, const Transfer& transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = transfer(data + done, size - done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

bool send_on(int socket, const Message& message) {
  std::string bytes;
  const auto add_size = [&](uint32_t size) { bytes.append(reinterpret_cast<const char*>(&size), sizeof size); };
  add_size(message.size());
  for (const std::string& text : message) {
    add_size(text.size());
    bytes += text;
  }
  return transfer_all(bytes.data(), bytes.size(),
                      [&](char* at, size_t n) { return send(socket, at, n, MSG_NOSIGNAL); });
}

std::optional<Message> receive_on(int socket) {
  const auto read = [&](void* data, size_t size) {
    return transfer_all(static_cast<char*>(data), size, [&](char* at, size_t n) { return recv(socket, at, n, 0); });
  };
  uint32_t size = 0;
  if (!read(&size, sizeof size)) return std::nullopt;
  Message message(size);
  for (std::string& text : message) {
    if (!read(&size, sizeof size)) return std::nullopt;
    text.resize(size);
    if (!read(text.data(), size)) return std::nullopt;
  }
  return message;
}

int wait_for(int process) {
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

std::string worker_program() {
  if (const char* chosen = std::getenv("PLANISH_WORKER"); chosen && *chosen)
    return std::string_view(chosen) == "none" ? "" : chosen;
  std::filesystem::path folder = own_folder();
  return (folder.filename() == "lib" ? folder.replace_filename("bin") : folder) / "planish-worker";
}

// CUDA does not survive fork() without exec.
Worker::Worker(const char* job) {
  const std::string program = worker_program();
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
    fail("cannot start {}: {}", program, std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  const char* arguments[] = {program.c_str(), job, PLANISH_VERSION, nullptr};
  const int error = posix_spawn(&process_, arguments[0], &actions, nullptr, const_cast<char**>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(sockets[1]);
  socket_ = sockets[0];
  // It answers once it has checked the release.
  if (error == 0 && receive()) return;
  close(socket_);
  fail("cannot start {}: {}", program, error != 0 ? std::strerror(error) : "it " + fate());
}

Worker::~Worker() {
  close(socket_);
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  wait_for(process_);
}

void Worker::send(const Message& message) const { send_on(socket_, message); }
std::optional<Message> Worker::receive() const { return receive_on(socket_); }

std::string Worker::fate() {
  const int status = wait_for(std::exchange(process_, 0));
  if (!WIFSIGNALED(status)) return fmt::format("exits with status {}", WEXITSTATUS(status));
  return WTERMSIG(status) == SIGALRM ? "hangs" : fmt::format("crashes ({})", strsignal(WTERMSIG(status)));
}

Message receive_from_parent() {
  std::optional<Message> message = receive_on(STDIN_FILENO);
  if (!message) _exit(0);
  return *std::move(message);
}

void send_to_parent(const Message& message) {
  if (!send_on(STDIN_FILENO, message)) _exit(1);
}

Deadline::Deadline(double seconds) {
  if (const char* given = std::getenv("PLANISH_WORKER_TIMEOUT"); given && *given && seconds > 0)
    seconds = std::strtod(given, nullptr);
  alarm(seconds > 0 ? static_cast<unsigned>(std::ceil(std::min(seconds, 1e9))) : 0);
}

Deadline::~Deadline() { alarm(0); }

}  // namespace planish
