#include "stream/video_writer.h"

#include <unistd.h>

#include "base/draft.h"
#include "base/error.h"
#include "vision/resize.h"

namespace planish::stream {

VideoWriter::VideoWriter(std::string path, vision::Size size, double rate)
    : path_(std::move(path)), draft_(open_draft(path_, temporary_)), size_(size), rate_(rate) {}

void VideoWriter::start() {
  std::vector<std::string> all;
  const auto add = [&all](std::initializer_list<std::string> more) { all.insert(all.end(), more); };
  add({"-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", fmt::format("{}x{}", size_.width, size_.height)});
  add({"-framerate", fmt::format("{}", rate_), "-i", "pipe:0"});
  // Players want 4:2:0, which needs even sides. The colour space is the one that ffmpeg converts into.
  add({"-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-colorspace", "smpte170m"});
  add({"-preset", "veryfast", "-movflags", "+faststart", "-f", "mp4"});
  add({"-y", ffmpeg_file(path_of_descriptor(Ffmpeg::kFileDescriptor))});
  ffmpeg_.emplace(std::move(all), nullptr, draft_.number);
}

VideoWriter::~VideoWriter() {
  ffmpeg_.reset();
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void VideoWriter::write(const vision::Image& image, double time) {
  if (image.size() != size_) return write(vision::resize_bilinear(image, size_), time);
  if (!ffmpeg_) start();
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
  if (!ffmpeg_) return;
  if (!ffmpeg_->finish() || !ffmpeg_->errors().empty()) fail_with_log();
  publish_draft(draft_.number, path_, temporary_);
}

void VideoWriter::fail_with_log() const { fail("cannot write {}: ffmpeg says: {}", path_, ffmpeg_->errors()); }

}  // namespace planish::stream
