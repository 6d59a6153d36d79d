// The ffmpeg program, as a child process.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/child_process.h"

namespace planish::stream {

// A path as ffmpeg must be given it: it would take what precedes a colon for a protocol.
inline std::string ffmpeg_file(const std::string& path) { return "file:" + path; }

// It runs in a process group of its own, so a terminal's Ctrl-C reaches only us. It ends with this.
class Ffmpeg {
 public:
  static constexpr int kFileDescriptor = 3;  // Its own number for `file`.

  // `listener` gets each line of its log that is not an error, during the calls below. Fails, naming the package, if
  // there is no such program.
  explicit Ffmpeg(std::vector<std::string> arguments, std::function<void(const std::string&)> listener = {},
                  int file = -1);

  // Fills `bytes` from its output. False if that ends first, or if `give_up`, which is asked while it waits, says to.
  bool read(std::span<uint8_t> bytes, const std::function<bool()>& give_up);
  // To its input. False if it has gone.
  bool write(std::span<const uint8_t> bytes);
  // Ends its input, waits for it, and returns whether it succeeded.
  bool finish();

  // Takes in all that it has logged so far. False once the log has ended.
  bool read_log();
  std::string errors() const;  // The last two, in its own words.
  void forget_errors() { errors_.clear(); }

 private:
  void wait_for(short events);
  void take_line(const std::string& line);

  std::function<void(const std::string&)> listener_;
  Descriptor data_, log_;
  std::optional<ChildProcess> process_;
  std::string unended_line_;
  std::vector<std::string> errors_;
};

// The major version of the libavformat of the ffmpeg on the PATH, which even a build from git states: 58 for ffmpeg 4,
// 59 for 5, and so on. It is asked once.
int ffmpeg_format_version();

}  // namespace planish::stream
