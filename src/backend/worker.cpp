// A worker's standard input is a socket, for messages both ways: a count, then each text after its length.
#include "backend/worker.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/installation.h"

namespace planish {
namespace {

constexpr int kFileDescriptor = 3;  // In the worker.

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

}  // namespace

std::string worker_program() {
  if (const char* chosen = std::getenv("PLANISH_WORKER"); chosen && *chosen)
    return std::string_view(chosen) == "none" ? "" : chosen;
  std::filesystem::path folder = own_folder();
  return (folder.filename() == "lib" ? folder.replace_filename("bin") : folder) / "planish-worker";
}

// CUDA does not survive fork() without exec.
Worker::Worker(const char* job, int file) {
  const std::string program = worker_program();
  try {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      throw std::system_error(errno, std::generic_category());
    socket_.number = ends[0];
    const Descriptor theirs(ends[1]);
    process_.emplace(std::vector<std::string>{std::filesystem::absolute(program), job, PLANISH_VERSION},
                     std::vector{theirs.number, -1, STDERR_FILENO, file});
  } catch (const std::system_error& error) {
    fail("cannot start {}: {}", program, error.code().message());
  }
  // It answers once it has checked the release.
  if (!receive()) fail("cannot start {}: it {}", program, fate());
}

void Worker::send(const Message& message) const { send_on(socket_.number, message); }
std::optional<Message> Worker::receive() const { return receive_on(socket_.number); }

std::string Worker::fate() {
  const int status = process_->wait();
  if (!WIFSIGNALED(status)) return fmt::format("exits with status {}", WEXITSTATUS(status));
  return WTERMSIG(status) == SIGALRM ? "hangs" : fmt::format("crashes ({})", strsignal(WTERMSIG(status)));
}

std::string file_from_parent() { return path_of_descriptor(kFileDescriptor); }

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
