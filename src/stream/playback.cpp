#include "stream/playback.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "stream/video_reader.h"

namespace planish::stream {
namespace {

// The pause between tries doubles from the first to the longest.
constexpr double kFirstPause = 0.25;
constexpr double kLongestPause = 4;

template <class Clock = std::chrono::steady_clock>
double now() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

class Playback {
 public:
  Playback(const Source& source, const ReadOptions& options, const std::function<bool()>& stopped)
      : source_(source), options_(options), stopped_(stopped) {}

  void run(const std::function<void(Frame)>& give) {
    while (!stopped_()) {
      try {
        VideoReader video(source_, options_.timeout, stopped_);
        while (std::optional<vision::Image> image = video.next()) {
          if (stopped_()) return;
          Frame frame = describe(video);
          frame.image = std::move(image);
          if (frame.index % options_.every == 0) give(std::move(frame));
        }
        if (!live_ || stopped_()) return;
        fail("the stream ended");
      } catch (const Error& error) {
        wait_to_try_again(error.what());
      }
    }
  }

 private:
  Frame describe(const VideoReader& video) {
    if (decoded_ == 0) {
      live_ = source_.is_feed() && video.duration() == 0;
      start_ = now();
    }
    if (lost_at_) notice(fmt::format("connected to {}", source_.name));
    lost_at_.reset();
    const double rate = video.rate() / static_cast<double>(options_.every);
    return {.source = &source_,
            .index = decoded_++,
            .time = live_ ? now() - start_ : video.time(),
            .timestamp = live_ ? now<std::chrono::system_clock>() : 0,
            .rate = rate,
            .count = std::llround(video.duration() * rate)};
  }

  void wait_to_try_again(const std::string& cause) {
    const bool may_come = live_ || (source_.is_feed() && decoded_ == 0);
    const double allowed = may_come ? options_.retry.value_or(live_ ? INFINITY : 0) : 0;
    const double waited = lost_at_ ? now() - *lost_at_ : 0;
    if (waited >= allowed) fail("{} {}: {}", live_ ? "lost" : "cannot read", source_.name, cause);
    if (!lost_at_) {
      notice(fmt::format("{} {}: {}. Trying again", live_ ? "lost" : "cannot read", source_.name, cause));
      lost_at_ = now();
    }
    const double end = now() + std::clamp(waited, kFirstPause, kLongestPause);
    while (now() < end && !stopped_()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  const Source& source_;
  const ReadOptions& options_;
  const std::function<bool()>& stopped_;
  int64_t decoded_ = 0;
  bool live_ = false;
  double start_ = 0;
  std::optional<double> lost_at_;
};

}  // namespace

void play(const Source& source, const ReadOptions& options, const std::function<bool()>& stopped,
          const std::function<void(Frame)>& give) {
  Playback(source, options, stopped).run(give);
}

}  // namespace planish::stream
