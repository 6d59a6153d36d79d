// planish detect: from pictures to boxes.
#include "base/log.h"
#include "planish/commands.h"
#include "planish/console.h"
#include "planish/detector_flags.h"
#include "planish/folder.h"
#include "planish/json.h"
#include "planish/text.h"
#include "planish/timing.h"
#include "vision/annotate.h"
#include "vision/detector.h"
#include "vision/sources.h"

namespace planish::cli {
namespace {

using vision::Detection;

// The first run is cold, so the latency that is printed comes from more runs on the last picture.
constexpr int kLatencyRuns = 3;
constexpr double kLatencySeconds = 0.1;

struct Batch {
  std::vector<vision::Image> images;
  std::vector<size_t> sources;  // The position of each among the files.
};

// Reads the files in order, reporting and passing over those that it cannot.
class PictureReader {
 public:
  explicit PictureReader(std::span<const std::string> files) : files_(files) {}

  // Fewer than `count` only at the end.
  Batch next(int64_t count) {
    Batch batch;
    for (; position_ < files_.size() && std::ssize(batch.images) < count; ++position_) {
      try {
        batch.images.push_back(vision::load_image(files_[position_]));
        batch.sources.push_back(position_);
      } catch (const Error& error) {
        print_error(error.what());
        failed_ = true;
      }
    }
    return batch;
  }

  size_t position() const { return position_; }
  bool failed() const { return failed_; }

 private:
  std::span<const std::string> files_;
  size_t position_ = 0;
  bool failed_ = false;
};

struct Result {
  std::string source;
  vision::Size size;
  std::vector<Detection> detections;
  std::string saved;  // The annotated picture, if there is one.
};

Json result_json(const Result& result, const vision::Names& names) {
  Json detections = Json::array();
  for (const auto& [box, class_id, score, mask, keypoints, oriented] : result.detections)
    detections.push_back({{"box", {rounded(box.x1, 2), rounded(box.y1, 2), rounded(box.x2, 2), rounded(box.y2, 2)}},
                          {"class", class_id},
                          {"label", names[class_id]},
                          {"score", rounded(score, 5)}});
  Json line = {{"source", result.source},
               {"width", result.size.width},
               {"height", result.size.height},
               {"detections", detections}};
  if (!result.saved.empty()) line["saved"] = result.saved;
  return line;
}

std::string result_text(const Result& result, const vision::Names& names) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [box, class_id, score, mask, keypoints, oriented] : result.detections)
    rows.push_back({names[class_id], fmt::format("{:.2f}", score),
                    fmt::format("({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", box.x1, box.y1, box.x2, box.y2)});
  return fmt::format("{}: {}\n{}{}", result.source, count_text(std::ssize(rows), "object"), table_text("<><", rows),
                     result.saved.empty() ? "" : "Saved " + result.saved + "\n");
}

void print_latency(const Engine& engine, Context& context, int64_t batch) {
  const Timings timings(context, kLatencyRuns, kLatencySeconds);
  print(fmt::format("Latency: {} for the network{} on {}\n", duration_text(timings.median()),
                    batch > 1 ? fmt::format(" at batch {}", batch) : "", device_text(engine.report())));
}

struct DetectFlags {
  std::vector<std::string> sources;
  std::string save_dir;
  vision::DetectOptions options;
};

int detect(const CommonFlags& common, DetectFlags flags) {
  OpenModel model = open_model(common);
  const vision::Detector detector(model.blueprint, std::move(flags.options));
  const vision::ImageInput& input = detector.input();

  const vision::Sources sources = vision::list_sources(flags.sources, flags.save_dir);
  for (const std::string& problem : sources.problems) print_error(problem);
  const bool saving = !flags.save_dir.empty();
  const auto destinations =
      saving ? vision::destinations_for(sources.files, flags.save_dir) : std::vector<std::string>();
  PictureReader reader(sources.files);
  Batch batch = reader.next(input.batch);
  if (batch.images.empty()) return kBadInput;
  if (saving) make_output_folder(flags.save_dir);

  detector.tune_for(model.blueprint, batch.images);
  const Engine engine(std::move(model.blueprint), model.runtime);
  Context context(engine);
  for (; !batch.images.empty(); batch = reader.next(input.batch)) {
    const std::vector<std::vector<Detection>> found = detector.detect(context, batch.images);
    for (size_t i = 0; i < found.size(); ++i) {
      const size_t source = batch.sources[i];
      const Result result{sources.files[source], batch.images[i].size(), found[i], saving ? destinations[source] : ""};
      if (saving) {
        vision::annotate(batch.images[i], result.detections, detector.names());
        vision::save_image(batch.images[i], result.saved);
      }
      if (common.json)
        print_json(result_json(result, detector.names()));
      else
        print(result_text(result, detector.names()));
    }
    if (std::ssize(sources.files) > input.batch) progress("detecting", reader.position(), sources.files.size());
  }
  if (!common.json) print_latency(engine, context, input.batch);
  return reader.failed() || !sources.problems.empty() ? kBadInput : kDone;
}

}  // namespace

Action detect_command(Grammar& grammar) {
  const auto flags = std::make_shared<DetectFlags>();
  grammar.repeated("SOURCE", "", "JPEG or PNG files, or folders of them", flags->sources).required = true;
  add_detector_flags(grammar, flags->options);
  grammar.path("--save", "DIR", "Write annotated pictures into this folder", flags->save_dir);
  return [flags](const CommonFlags& common) { return detect(common, *flags); };
}

}  // namespace planish::cli
