#include "stream/pipeline.h"

#include <algorithm>
#include <utility>

namespace planish::stream {
namespace {

using Batch = std::vector<Frame>;

// While one computes, the others copy their pictures to the device.
constexpr size_t kGpuContexts = 3;

// The batches between the reader and the writer, in the reader's order.
class Conveyor {
 public:
  Conveyor(Reader& reader, Batch first, const vision::Detector& detector, const Engine& engine)
      : reader_(reader),
        first_(std::move(first)),
        detector_(detector),
        engine_(engine),
        contexts_(engine.report().device == "cpu" ? 1 : kGpuContexts),
        capacity_(contexts_.size()) {
    // Files may queue up, so that the writer has a frame for each thread. Live frames would only grow old.
    if (std::ranges::none_of(reader.sources(), &Source::is_feed))
      capacity_ += reader.options().threads / reader.options().batch + 1;
    reader.refresh(first_);
    for (std::unique_ptr<Context>& context : contexts_) threads_.emplace_back([this, &context] { work(context); });
  }

  ~Conveyor() { close(); }

  // Ends the threads, and returns one's context.
  std::unique_ptr<Context> close() {
    reader_.stop();
    std::unique_lock lock(mutex_);
    closed_ = true;
    lock.unlock();
    changed_.notify_all();
    threads_.clear();
    const auto used = std::ranges::find_if(contexts_, [](const auto& context) { return context != nullptr; });
    return used == contexts_.end() ? nullptr : std::move(*used);
  }

  // The next batch, and those behind it that are ready too. Empty at the end.
  Batch take() {
    std::unique_lock lock(mutex_);
    Batch frames;
    changed_.wait(lock, [&] { return !places_.empty() && places_.front().ready; });
    for (; !places_.empty() && places_.front().ready && !places_.front().frames.empty(); places_.pop_front())
      std::ranges::move(places_.front().frames, std::back_inserter(frames));
    if (frames.empty() && places_.front().failure) std::rethrow_exception(places_.front().failure);
    changed_.notify_all();
    return frames;
  }

 private:
  struct Place {
    bool ready = false;
    Batch frames;  // None: the end, or a failure.
    std::exception_ptr failure;
  };

  // Its place is taken before a batch is, so that live frames are the newest.
  Place* reserve() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || places_.size() < capacity_; });
    return closed_ ? nullptr : &places_.emplace_back();
  }

  void work(std::unique_ptr<Context>& context) {
    for (bool more = true; more;) {
      std::unique_lock turn(reading_);
      Place* place = reserve();
      if (place == nullptr) return;
      Place done{.ready = true};
      try {
        Batch frames = first_.empty() ? reader_.next() : std::exchange(first_, {});
        turn.unlock();
        with_images(frames, [&](std::span<const vision::Image> images) {
          if (!context) context = std::make_unique<Context>(engine_);
          auto found = detector_.detect(*context, images);
          auto next = found.begin();
          for (Frame& frame : frames)
            if (frame.image) frame.detections = std::move(*next++);
        });
        done.frames = std::move(frames);
      } catch (...) {
        done.failure = std::current_exception();
      }
      more = !done.frames.empty();
      const std::lock_guard lock(mutex_);
      *place = std::move(done);
      changed_.notify_all();
    }
  }

  Reader& reader_;
  Batch first_;
  const vision::Detector& detector_;
  const Engine& engine_;
  std::vector<std::unique_ptr<Context>> contexts_;  // One a thread, once it has had work.
  size_t capacity_;
  std::mutex reading_, mutex_;
  std::condition_variable changed_;
  std::deque<Place> places_;
  bool closed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace

Batch first_batch(Reader& reader, const std::function<void(const Frame&)>& passed) {
  for (Batch frames; !(frames = reader.next()).empty(); std::ranges::for_each(frames, passed))
    if (std::ranges::any_of(frames, [](const Frame& frame) { return frame.image.has_value(); })) return frames;
  return {};
}

std::unique_ptr<Context> run_pipeline(Reader& reader, Batch first, const vision::Detector& detector,
                                      const Engine& engine, const std::function<void(std::span<Frame>)>& write) {
  Conveyor conveyor(reader, std::move(first), detector, engine);
  for (Batch frames; !(frames = conveyor.take()).empty(); frames.clear()) write(frames);
  return conveyor.close();
}

void with_images(std::span<Frame> frames, const std::function<void(std::span<const vision::Image>)>& use) {
  std::vector<vision::Image> images;
  for (Frame& frame : frames)
    if (frame.image) images.push_back(std::move(*frame.image));
  if (!images.empty()) use(images);
  auto next = images.begin();
  for (Frame& frame : frames)
    if (frame.image) frame.image = std::move(*next++);
}

}  // namespace planish::stream
