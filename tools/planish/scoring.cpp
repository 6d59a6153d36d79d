#include "planish/scoring.h"

#include "base/log.h"
#include "base/thread_pool.h"
#include "planish/console.h"
#include "stream/pipeline.h"

namespace planish::cli {
namespace {

// In the picture's pixels.
std::vector<vision::Label> labels_on(const vision::Dataset& dataset, const vision::Sample& sample, vision::Size size) {
  std::vector<vision::Label> labels = sample.labels;
  if (dataset.relative)
    for (vision::Label& label : labels)
      label.box = {label.box.x * size.width, label.box.y * size.height, label.box.width * size.width,
                   label.box.height * size.height};
  if (sample.size.width > 0 && sample.size != size)
    notice(fmt::format("{} is {}x{} when upright, but its labels are for {}x{}, and may not fit it", sample.path,
                       size.width, size.height, sample.size.width, sample.size.height));
  return labels;
}

std::vector<vision::Prediction> predictions_of(std::span<const vision::Detection> detections,
                                               std::span<const int> categories) {
  std::vector<vision::Prediction> predictions;
  for (const vision::Detection& found : detections)
    if (const auto [x1, y1, x2, y2] = found.box; categories[found.class_id] >= 0)
      predictions.push_back({{x1, y1, x2 - x1, y2 - y1}, categories[found.class_id], found.score});
  return predictions;
}

}  // namespace

vision::DetectOptions for_validation(vision::DetectOptions options) {
  options.confidence = options.confidence.value_or(0.001F);
  options.iou = options.iou.value_or(0.6F);
  options.max_detections = options.max_detections.value_or(300);
  options.max_candidates = options.max_candidates.value_or(30000);
  options.every_class = options.full_frame = true;
  return options;
}

Scoring::Scoring(OpenModel model, const std::string& model_name, const ScoringFlags& flags)
    : model_(std::move(model)), detector_(model_.blueprint, flags.options) {
  if (detector_.task() == vision::Task::kClassify || detector_.task() == vision::Task::kOriented)
    fail("eval scores upright boxes, but {} finds {}", model_name,
         detector_.task() == vision::Task::kClassify ? "only classes" : "oriented ones");
  vision::DatasetOptions options = flags.dataset_options;
  options.classes = detector_.names();
  dataset_ = vision::load_dataset(flags.dataset, options);
  categories_ = vision::pair_classes(detector_.names(), dataset_);
}

Scoring::Result Scoring::run(const Record& record) const {
  Result result = {vision::Scorer(dataset_.categories.size())};
  std::vector<stream::Source> sources;
  for (const vision::Sample& sample : dataset_.samples)
    sources.push_back({.location = sample.path, .name = sample.path});
  stream::Reader reader(sources, {.batch = detector_.input().batch,
                                  .threads = model_.runtime.threads > 0 ? model_.runtime.threads : available_cores()});
  std::vector<stream::Frame> first =
      stream::first_batch(reader, [](const stream::Frame& frame) { print_error(frame.problem); });
  if (first.empty()) return result;
  Blueprint blueprint = model_.blueprint;
  stream::with_images(first, [&](std::span<const vision::Image> images) { detector_.tune_for(blueprint, images); });
  const Engine engine(std::move(blueprint), model_.runtime);
  result.report = engine.report();

  stream::run_pipeline(reader, std::move(first), detector_, engine, [&](std::span<stream::Frame> frames) {
    for (const stream::Frame& frame : frames) {
      const size_t index = frame.source - sources.data();
      progress("evaluating", index + 1, sources.size());
      if (!frame.image) {
        print_error(frame.problem);
        continue;
      }
      const std::vector<vision::Prediction> predictions = predictions_of(frame.detections, categories_);
      result.scorer.add(labels_on(dataset_, dataset_.samples[index], frame.image->size()), predictions);
      if (record) record(dataset_.samples[index], predictions);
      ++result.pictures;
    }
  });
  return result;
}

}  // namespace planish::cli
