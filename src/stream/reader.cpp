#include "stream/reader.h"

#include <algorithm>

#include "stream/playback.h"
#include "stream/video_reader.h"

namespace planish::stream {
namespace {

// Decoding runs no further ahead than this, however large the batch: 256 frames of 640x480, or 6 large photographs.
constexpr int64_t kMostBytesAhead = int64_t{256} << 20;
// A signal handler cannot wake a thread.
constexpr std::chrono::milliseconds kInterruptPoll{50};

bool is_picture(const Source& source) { return source.kind == Source::Kind::kPicture; }

int64_t bytes_of(const Frame& frame) {
  return frame.image ? vision::Image::kChannels * frame.image->width() * frame.image->height() : 0;
}

}  // namespace

Reader::Reader(std::span<const Source> sources, const ReadOptions& options)
    : sources_(sources), unopened_(sources), options_(options) {}

Reader::~Reader() {
  {
    const std::lock_guard lock(mutex_);
    stop();
  }
  has_room_.notify_all();
  lanes_.clear();
}

void Reader::open_lanes() {
  if (unopened_.size() == sources_.size())
    for (const Source& source : sources_)
      if (source.is_feed()) open_lane({&source, 1});
  while (!unopened_.empty() && std::ranges::count(lanes_, false, &Lane::is_feed) < options_.batch) {
    const size_t count = std::max<size_t>(1, std::ranges::find_if_not(unopened_, is_picture) - unopened_.begin());
    if (!unopened_.front().is_feed()) open_lane(unopened_.first(count));
    unopened_ = unopened_.subspan(count);
  }
}

void Reader::open_lane(std::span<const Source> sources) {
  Lane& lane = lanes_.emplace_back();
  const Source& first = sources.front();
  lane.is_feed = first.is_feed();
  if (is_picture(first)) {
    lane.unread = sources;
    for (size_t i = 0; i < std::min<size_t>(options_.threads, sources.size()); ++i)
      lane.threads.emplace_back([this, &lane] { read_pictures(lane); });
  } else {
    lane.threads.emplace_back([this, &lane, &first] { read_video(lane, first); });
  }
}

std::vector<Frame> Reader::next() {
  std::list<Lane> ended;  // Their threads are waited for after the lock is released.
  std::unique_lock lock(mutex_);
  std::vector<Frame> frames;
  int64_t images = 0;
  size_t idle = 0;  // Lanes in a row that had nothing.
  for (open_lanes(); images < options_.batch && !lanes_.empty() && !stopped();) {
    Lane& lane = lanes_.front();
    if (!lane.frames.empty() && lane.frames.front()) {
      const Frame& frame = frames.emplace_back(take(lane));
      images += frame.image ? 1 : 0;
      idle = 0;
      const bool is_last = frame.is_picture() ? lane.unread.empty() && lane.frames.empty() : !frame.image;
      std::list<Lane>& destination = is_last ? ended : lanes_;
      destination.splice(destination.end(), lanes_, lanes_.begin());
      if (is_last) open_lanes();
    } else if (lane.is_feed && idle < lanes_.size()) {
      lanes_.splice(lanes_.end(), lanes_, lanes_.begin());
      ++idle;
    } else if (lane.is_feed && !frames.empty()) {
      break;
    } else {
      has_room_.notify_all();
      has_frame_.wait_for(lock, kInterruptPoll);
      idle = 0;
    }
  }
  has_room_.notify_all();
  if (stopped()) frames.clear();
  return frames;
}

Frame Reader::take(Lane& lane) {
  Frame frame = std::move(*lane.frames.front());
  lane.frames.pop_front();
  --frames_held_;
  bytes_held_ -= bytes_of(frame);
  if (options_.max_frames == 0 || frame.is_picture() || !frame.image) return frame;
  frame.count = frame.count == 0 ? options_.max_frames : std::min(frame.count, options_.max_frames);
  if (++lane.given == options_.max_frames) {
    lane.closed = true;
    while (!lane.frames.empty()) take(lane);
    lane.frames.emplace_back(Frame{frame.source});
    ++frames_held_;
  }
  return frame;
}

void Reader::refresh(std::vector<Frame>& frames) {
  const std::lock_guard lock(mutex_);
  for (Lane& lane : lanes_) {
    if (!lane.is_feed || lane.frames.empty() || !lane.frames.front()->is_live()) continue;
    const auto old = std::ranges::find(frames.rbegin(), frames.rend(), lane.frames.front()->source, &Frame::source);
    if (old == frames.rend()) continue;
    --lane.given;
    *old = take(lane);
  }
}

// A place at the back of the lane, once there is room; null if no more is wanted.
std::optional<Frame>* Reader::reserve(Lane& lane, std::unique_lock<std::mutex>& lock) {
  const int64_t most_frames = 2 * (options_.batch + options_.threads);
  has_room_.wait(lock, [&] {
    return stopped_ || lane.closed || lane.frames.size() < 2 ||
           (frames_held_ < most_frames && bytes_held_ < kMostBytesAhead);
  });
  if (stopped_ || lane.closed) return nullptr;
  ++frames_held_;
  return &lane.frames.emplace_back();
}

void Reader::fill(std::optional<Frame>& slot, Frame frame) {
  bytes_held_ += bytes_of(frame);
  slot = std::move(frame);
  has_frame_.notify_one();
}

void Reader::read_pictures(Lane& lane) {
  std::unique_lock lock(mutex_);
  while (std::optional<Frame>* slot = reserve(lane, lock)) {
    Frame frame{&lane.unread.front()};
    lane.unread = lane.unread.subspan(1);
    lane.closed = lane.unread.empty();
    lock.unlock();
    try {
      frame.image = read_picture(*frame.source, options_.timeout, [this] { return stopped(); });
    } catch (const std::bad_alloc&) {
      frame.problem = "cannot read " + frame.source->name + ": out of memory";
    } catch (const std::exception& error) {
      frame.problem = error.what();
    }
    lock.lock();
    fill(*slot, std::move(frame));
  }
}

void Reader::offer(Lane& lane, Frame frame) {
  std::unique_lock lock(mutex_);
  if (frame.is_live() && !lane.frames.empty() && !lane.closed) {
    bytes_held_ -= bytes_of(*lane.frames.back());
    fill(lane.frames.back(), std::move(frame));
  } else if (std::optional<Frame>* slot = reserve(lane, lock)) {
    fill(*slot, std::move(frame));
  }
}

void Reader::read_video(Lane& lane, const Source& source) {
  Frame end{&source};
  try {
    play(
        source, options_, [&] { return stopped() || lane.closed; },
        [&](Frame frame) { offer(lane, std::move(frame)); });
  } catch (const std::exception& error) {
    end.problem = error.what();
  }
  offer(lane, std::move(end));
}

}  // namespace planish::stream
