// Frames into an MP4 file, through ffmpeg.
#pragma once

#include <optional>

#include "stream/ffmpeg.h"
#include "vision/image.h"

namespace planish::stream {

// Until finish() succeeds, whatever is at `path` stays as it was.
class VideoWriter {
 public:
  // `rate` is in frames a second.
  VideoWriter(std::string path, vision::Size size, double rate);
  ~VideoWriter();

  // Where `time` shows that frames were dropped, this one stands in for up to a second of them, so that the video
  // keeps its pace. A frame of another size is scaled.
  void write(const vision::Image& image, double time);
  void finish();

 private:
  void start();
  [[noreturn]] void fail_with_log() const;

  std::string path_, temporary_;
  Descriptor draft_;
  vision::Size size_;
  double rate_;
  std::optional<double> next_time_;  // Which the next frame of the file stands for.
  std::optional<Ffmpeg> ffmpeg_;     // From the first frame on.
};

}  // namespace planish::stream
