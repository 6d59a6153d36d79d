#include "stream/video_writer.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "vision/resize.h"

namespace planish::stream {

VideoWriter::VideoWriter(std::string path, vision::Size size, double rate)
    : path_(std::move(path)), temporary_(fmt::format("{}.{}.tmp", path_, getpid())), size_(size), rate_(rate) {
  // Players want 4:2:0, which needs even sides. The colour space is the one that ffmpeg converts into.
  ffmpeg_.emplace(std::vector<std::string>{"-f",
                                           "rawvideo",
                                           "-pixel_format",
                                           "rgb24",
                                           "-video_size",
                                           fmt::format("{}x{}", size.width, size.height),
                                           "-framerate",
                                           fmt::format("{}", rate),
                                           "-i",
                                           "pipe:0",
                                           "-vf",
                                           "pad=ceil(iw/2)*2:ceil(ih/2)*2",
                                           "-pix_fmt",
                                           "yuv420p",
                                           "-colorspace",
                                           "smpte170m",
                                           "-preset",
                                           "veryfast",
                                           "-movflags",
                                           "+faststart",
                                           "-f",
                                           "mp4",
                                           "-y",
                                           ffmpeg_file(temporary_)});
}

VideoWriter::~VideoWriter() {
  ffmpeg_.reset();
  unlink(temporary_.c_str());
}

void VideoWriter::write(const vision::Image& image, double time) {
  if (image.size() != size_) return write(vision::resize_bilinear(image, size_), time);
  const std::span bytes(image.pixel(0, 0), vision::Image::kChannels * size_.width * size_.height);
  next_time_ = std::max(next_time_.value_or(time), time - 1);
  do {
    if (!ffmpeg_->write(bytes)) {
      ffmpeg_->finish();
      fail_with_log();
    }
    *next_time_ += 1 / rate_;
  } while (*next_time_ < time + 0.5 / rate_);
}

void VideoWriter::finish() {
  if (!ffmpeg_->finish() || !ffmpeg_->errors().empty()) fail_with_log();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail("cannot write {}: {}", path_, std::strerror(errno));
}

void VideoWriter::fail_with_log() const { fail("cannot write {}: ffmpeg says: {}", path_, ffmpeg_->errors()); }

}  // namespace planish::stream
