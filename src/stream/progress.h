// How far a run has come.
#pragma once

#include <algorithm>
#include <map>

#include "base/log.h"
#include "stream/frame.h"

namespace planish::stream {

// Reports the frames that are done, of an estimate of all. It is silent while a source has no end in sight.
class Progress {
 public:
  explicit Progress(std::span<const Source> sources)
      : pictures_(std::ranges::count(sources, Source::Kind::kPicture, &Source::kind)),
        videos_(std::ssize(sources) - pictures_),
        files_left_(std::ssize(sources) - std::ranges::count_if(sources, &Source::is_feed)) {}

  int64_t videos() const { return videos_; }  // Cameras and streams too.
  bool has_files_left() const { return files_left_ > 0; }

  void add(const Frame& frame) {
    if (frame.is_picture() || (!frame.image && !frame.source->is_feed())) --files_left_;
    if (frame.is_picture()) {
      ++done_;
    } else if (frame.image) {
      ++done_;
      Video& video = open_.try_emplace(frame.source, Video{frame.count}).first->second;
      ++video.done;
    } else if (const auto video = open_.extract(frame.source)) {
      ended_frames_ += video.mapped().done;
      ++ended_;
    } else {
      --videos_;
    }
    int64_t known = ended_frames_;
    for (const auto& [source, video] : open_) {
      if (video.count == 0) return;
      known += std::max(video.count, video.done);
    }
    // Those not yet opened are taken to be as long as the others.
    const int64_t total = pictures_ + known * videos_ / std::max<int64_t>(1, ended_ + std::ssize(open_));
    if (total > 1) progress("detecting", done_, std::max(total, done_));
  }

 private:
  struct Video {
    int64_t count = 0, done = 0;
  };

  int64_t pictures_, videos_, files_left_, done_ = 0, ended_ = 0, ended_frames_ = 0;
  std::map<const Source*, Video> open_;
};

}  // namespace planish::stream
