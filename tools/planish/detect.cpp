// planish detect: from pictures, videos and streams to boxes.
#include <malloc.h>

#include "flags/detector_flags.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/interrupt.h"
#include "planish/text.h"
#include "planish/timing.h"
#include "stream/formats.h"
#include "stream/pipeline.h"
#include "stream/progress.h"
#include "stream/writer.h"

namespace planish::cli {
namespace {

using stream::Frame;

// The first run is cold, so the latency that is printed comes from more runs on the last pictures.
constexpr int kLatencyRuns = 3;
constexpr double kLatencySeconds = 0.1;
constexpr int64_t kMostVideosAtOnce = 16;

struct DetectFlags {
  std::vector<std::string> sources;
  vision::DetectOptions detector;
  stream::ReadOptions reading;
  stream::WriteOptions writing;
};

std::string result_text(const Frame& frame, const vision::Detector& detector) {
  const bool has_boxes = detector.task() != vision::Task::kClassify;
  std::vector<std::vector<std::string>> rows;
  for (const vision::Detection& found : frame.detections) {
    const vision::Box& box = found.box;
    const std::string track = frame.tracks.empty() ? "" : fmt::format("#{} ", frame.tracks[rows.size()]);
    rows.push_back({track + detector.names()[found.class_id], fmt::format("{:.2f}", found.score)});
    if (has_boxes)
      rows.back().push_back(fmt::format("({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", box.x1, box.y1, box.x2, box.y2));
  }
  return fmt::format(
      "{}{}:{}\n{}{}", frame.source->name,
      frame.is_picture() ? "" : fmt::format(", frame {} at {:.2f} s", frame.index, frame.time),
      has_boxes ? " " + count_text(std::ssize(rows), "object") : "", table_text(has_boxes ? "<><" : "<>", rows),
      frame.saved.empty() || frame.index > 0 ? "" : (frame.is_picture() ? "Saved " : "Saving ") + frame.saved + "\n");
}

// Frames are freed by another thread than made them, and by default each would go back to the system and fault in
// again.
void keep_freed_frames() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

int detect(const CommonFlags& common, DetectFlags flags) {
  flags.reading.interrupt = &catch_interrupts();
  OpenModel model = open_model(common);
  const stream::Sources sources = stream::list_sources(flags.sources, flags.writing.annotated_folder);
  stream::Progress progress(sources.all);
  if (flags.detector.batch == 0 && progress.videos() > 1)
    flags.detector.batch = std::min(progress.videos(), kMostVideosAtOnce);
  const vision::Detector detector(model.blueprint, flags.detector);

  bool failed = false;
  const auto report = [&failed](const std::string& problem) {
    if (!problem.empty()) print_error(problem);
    failed |= !problem.empty();
  };
  std::ranges::for_each(sources.problems, report);
  flags.reading.batch = detector.input().batch;
  flags.reading.threads = model.runtime.threads > 0 ? model.runtime.threads : available_cores();
  stream::Reader reader(sources.all, flags.reading);
  std::vector<Frame> first = stream::first_batch(reader, [&](const Frame& end) {
    report(end.problem);
    progress.add(end);
  });
  if (first.empty()) return kBadInput;
  stream::Writer writer(sources.all, detector.names(), detector.task(), flags.writing, flags.reading.threads);
  stream::with_images(first, [&](auto images) { detector.tune_for(model.blueprint, images); });
  const Engine engine(std::move(model.blueprint), model.runtime);

  keep_freed_frames();
  defer_interrupts();
  const Stopwatch stopwatch;
  int64_t count = 0;
  const auto context = stream::run_pipeline(reader, std::move(first), detector, engine, [&](std::span<Frame> frames) {
    writer.write(frames);
    for (const Frame& frame : frames) {
      if (frame.image) print(common.json ? json_line(frame, detector.names()) : result_text(frame, detector));
      count += frame.image ? 1 : 0;
      report(frame.problem);
      progress.add(frame);
    }
  });
  writer.finish();
  if (progress.has_files_left()) report("interrupted: the results are whole, but stop short of the end");
  if (!common.json && context) {
    if (count > 1) print(fmt::format("{} frames in {}\n", count, duration_text(stopwatch.seconds())));
    print(fmt::format(
        "Latency: {} for {} on {}\n", duration_text(Timings(*context, kLatencyRuns, kLatencySeconds).median()),
        flags.reading.batch > 1 ? "the engine's last batch" : "the engine", device_text(engine.report())));
  }
  return failed ? kBadInput : kDone;
}

}  // namespace

Action detect_command(Grammar& grammar) {
  constexpr double kYear = 365 * 86400;
  constexpr int64_t kTrillion = 1'000'000'000'000;
  const auto flags = std::make_shared<DetectFlags>();
  stream::ReadOptions& reading = flags->reading;
  stream::WriteOptions& writing = flags->writing;
  grammar
      .repeated("SOURCE", "", "Pictures, videos, folders, globs, cameras (0, /dev/video0) or URLs (rtsp://...)",
                flags->sources)
      .required = true;
  add_detector_flags(grammar, flags->detector);
  grammar.number("--every", "Use one in so many frames of each video or stream", reading.every, int64_t{1}, kTrillion);
  grammar.number("--max-frames", "Stop each video or stream after so many results", reading.max_frames, int64_t{1},
                 kTrillion);
  grammar.number("--timeout", "Seconds without a frame after which a stream counts as lost", reading.timeout, 0.1,
                 kYear);
  grammar.value("--retry", "X", "Seconds to keep trying a stream (default: for ever, once it has worked)",
                [&reading](const std::string& text) {
                  reading.retry = number_within(text, 0.0, kYear);
                  if (!reading.retry) refuse("--retry", text, "a number of seconds, up to a year's");
                });
  grammar.toggle("--track", "Give each object an id that it keeps from frame to frame", writing.track);
  grammar.path("--save", "DIR", "Write annotated pictures and videos into this folder", writing.annotated_folder);
  grammar.path("--font", "FILE", "A TrueType or OpenType font for their labels", writing.font_file);
  grammar.path("--save-yolo", "DIR", "Write a YOLO text file for each picture or frame into this folder",
               writing.yolo_folder);
  grammar.toggle("--yolo-scores", "End each of their lines with the score", writing.yolo_scores);
  grammar.path("--save-coco", "FILE", "Write all results as COCO JSON", writing.coco_file);
  return [flags](const CommonFlags& common) { return detect(common, *flags); };
}

}  // namespace planish::cli
