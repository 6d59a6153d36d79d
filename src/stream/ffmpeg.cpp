#include "stream/ffmpeg.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace planish::stream {
namespace {

constexpr int kPollMilliseconds = 50;
constexpr int kBufferBytes = 4 << 20;

// Sockets, not pipes: writing to one whose reader has gone need not raise SIGPIPE.
void connect_pair(int& ours, int& theirs) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    fail("cannot start ffmpeg: {}", std::strerror(errno));
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kBufferBytes, sizeof kBufferBytes);
  ours = ends[0];
  theirs = ends[1];
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Ffmpeg::Ffmpeg(std::vector<std::string> arguments, std::function<void(const std::string&)> listener, int file)
    : listener_(std::move(listener)) {
  arguments.insert(arguments.begin(),
                   {"ffmpeg", "-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"});
  Descriptor data, log;
  connect_pair(data_.number, data.number);
  connect_pair(log_.number, log.number);
  try {
    process_.emplace(std::move(arguments), std::vector{data.number, data.number, log.number, file},
                     ChildProcess::Group::kItsOwn);
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOENT)
      fail("that needs the ffmpeg program, which is not on the PATH. Install it: apt install ffmpeg");
    fail("cannot start ffmpeg: {}", error.code().message());
  }
}

bool Ffmpeg::read(std::span<uint8_t> bytes, const std::function<bool()>& give_up) {
  while (!bytes.empty()) {
    const ssize_t count = recv(data_.number, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count > 0)
      bytes = bytes.subspan(count);
    else if (count == 0 || !would_block() || give_up())
      return false;
    else
      wait_for(POLLIN);
  }
  return true;
}

bool Ffmpeg::write(std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(data_.number, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0)
      bytes = bytes.subspan(count);
    else if (!would_block())
      return false;
    else
      wait_for(POLLOUT);
  }
  return true;
}

bool Ffmpeg::finish() {
  shutdown(data_.number, SHUT_RDWR);
  for (pollfd log = {log_.number, POLLIN}; read_log();) poll(&log, 1, -1);
  const int status = process_->wait();
  if (WIFSIGNALED(status)) errors_.push_back(fmt::format("it was ended by signal {}", WTERMSIG(status)));
  return status == 0;
}

// It would block if its log were left unread.
void Ffmpeg::wait_for(short events) {
  pollfd both[] = {{data_.number, events}, {log_.number, POLLIN}};
  if (poll(both, 2, kPollMilliseconds) > 0 && both[1].revents != 0) read_log();
}

bool Ffmpeg::read_log() {
  char buffer[4096];
  ssize_t count = 0;
  while ((count = recv(log_.number, buffer, sizeof buffer, MSG_DONTWAIT)) > 0)
    for (const char letter : std::span(buffer, count)) {
      if (letter == '\n' || letter == '\r')
        take_line(std::exchange(unended_line_, {}));
      else
        unended_line_ += letter;
    }
  return count < 0 && would_block();
}

// "[h264 @ 0x55d0] [error] text", where the first part may be missing.
void Ffmpeg::take_line(const std::string& line) {
  const size_t level = std::min(line.find("[error] "), line.find("[fatal] "));
  if (level == std::string::npos || line.find("[info] ") < level) {
    if (listener_) listener_(line);
    return;
  }
  // Our pipe has no use for the timestamps that its muxer complains of.
  if (line.starts_with("[image2pipe @")) return;
  std::string text = line.substr(line.find(' ', level) + 1);
  if (text.empty() || (!errors_.empty() && errors_.back() == text)) return;
  // Later versions end with these, which would push the cause out.
  if (!errors_.empty() &&
      (text.starts_with("Error parsing options for") || text.starts_with("Error opening output files")))
    return;
  if (errors_.size() == 2) errors_.erase(errors_.begin());
  errors_.push_back(std::move(text));
}

std::string Ffmpeg::errors() const {
  std::string text;
  for (const std::string& error : errors_) text += (text.empty() ? "" : "; ") + error;
  return text;
}

int ffmpeg_format_version() {
  static const int kVersion = [] {
    constexpr std::string_view kLibrary = "\nlibavformat ";
    Ffmpeg ffmpeg({"-version"});
    std::string text;
    for (uint8_t letter = 0; ffmpeg.read({&letter, 1}, [] { return false; });) text += static_cast<char>(letter);
    const size_t at = text.find(kLibrary);
    return at == std::string::npos ? INT_MAX : static_cast<int>(std::strtol(&text[at + kLibrary.size()], nullptr, 10));
  }();
  return kVersion;
}

}  // namespace planish::stream
