// Decoding all the sources ahead of the detector, on threads of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "stream/frame.h"

namespace planish::stream {

struct ReadOptions {
  int64_t batch = 1;
  int threads = 1;         // That decode pictures.
  int64_t every = 1;       // Of a video's frames, only one in so many is used,
  int64_t max_frames = 0;  // and only this many, unless it is 0.
  double timeout = 10;     // The seconds without a frame after which a camera or a stream counts as lost.
  // For how many seconds one is tried again. Unset: for ever, but only once it has worked.
  std::optional<double> retry;
  const std::atomic<bool>* interrupt = nullptr;  // Once it is true, no more frames come. A signal handler may set it.
};

// Each video, camera or stream is a *lane*, and so is each run of pictures. The lanes that are open give a frame each
// in turn: every camera and stream, and the first `batch` of the others. Files are waited for, so their order is always
// the same. A live lane holds only its newest frame.
class Reader {
 public:
  // The sources must outlive it, and the frames.
  Reader(std::span<const Source> sources, const ReadOptions& options);
  ~Reader();

  // For one thread at a time. Up to `batch` frames with images, and the ends among them; fewer only if all lanes are
  // live, or at the last. Empty when all is read, or on being stopped.
  std::vector<Frame> next();
  // For frames that have been kept waiting: swaps each live one for its source's newest.
  void refresh(std::vector<Frame>& frames);
  void stop() { stopped_ = true; }

  const ReadOptions& options() const { return options_; }
  std::span<const Source> sources() const { return sources_; }

 private:
  struct Lane {
    std::span<const Source> unread;           // Pictures leave it as threads take them on.
    std::deque<std::optional<Frame>> frames;  // An empty one is still being decoded.
    bool is_feed = false;
    int64_t given = 0;                  // Frames with images.
    std::atomic<bool> closed = false;   // No more is wanted.
    std::vector<std::jthread> threads;  // Last, so that they end before the rest does.
  };

  bool stopped() const { return stopped_ || (options_.interrupt != nullptr && *options_.interrupt); }
  void open_lanes();
  void open_lane(std::span<const Source> sources);
  Frame take(Lane& lane);
  std::optional<Frame>* reserve(Lane& lane, std::unique_lock<std::mutex>& lock);
  void fill(std::optional<Frame>& slot, Frame frame);
  void offer(Lane& lane, Frame frame);
  void read_pictures(Lane& lane);
  void read_video(Lane& lane, const Source& source);

  std::span<const Source> sources_, unopened_;
  ReadOptions options_;
  std::atomic<bool> stopped_ = false;
  std::mutex mutex_;
  std::condition_variable has_room_, has_frame_;
  int64_t frames_held_ = 0, bytes_held_ = 0;
  std::list<Lane> lanes_;  // The first one's turn is next.
};

}  // namespace planish::stream
