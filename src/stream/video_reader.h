// Frames from whatever ffmpeg can read.
#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "stream/ffmpeg.h"
#include "stream/sources.h"
#include "vision/image.h"

namespace planish::stream {

// Errors give the cause alone, with no secret of the source's in it.
class VideoReader {
 public:
  // A camera or a URL fails once it has sent no frame for `timeout` seconds. `stopped` is asked during each wait.
  VideoReader(const Source& source, double timeout, std::function<bool()> stopped);

  // Each frame once, upright. Nothing at the end, or once stopped. It fails there instead if some was unreadable.
  std::optional<vision::Image> next();

  // These hold once there has been a frame.
  double time() const { return time_; }          // The last frame's, in seconds from the start.
  double rate() const { return rate_; }          // Frames a second, nominally.
  double duration() const { return duration_; }  // In seconds; 0 if there is no telling.

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<vision::Image> read_frame(const std::function<bool()>& give_up);
  void take_log(const std::string& line);
  std::string cause() const;

  const Source& source_;
  double timeout_;
  std::function<bool()> stopped_;
  std::deque<double> times_;  // Of the frames that are logged, and not yet read.
  double time_ = 0, rate_ = 25, duration_ = 0;
  bool started_ = false, is_text_ = false;
  Ffmpeg ffmpeg_;
};

// JPEG and PNG files by our own decoders, and other formats and URLs through ffmpeg. Errors name the source.
vision::Image read_picture(const Source& source, double timeout, const std::function<bool()>& stopped);

}  // namespace planish::stream
