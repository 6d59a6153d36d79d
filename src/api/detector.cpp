// The C API's detectors.
#include "vision/detector.h"

#include <algorithm>
#include <deque>
#include <list>

#include "api/calls.h"
#include "flags/detector_flags.h"

using namespace planish;
using namespace planish::api;

struct PlanishDetector {
  vision::Detector detector;
  std::unique_ptr<const Engine> engine;
  mutable std::mutex mutex;
  mutable std::list<Context> idle;  // As many as have ever been in use at once.

  std::vector<std::vector<vision::Detection>> detect(std::span<const vision::Image> images) const {
    std::list<Context> taken;
    if (const std::lock_guard lock(mutex); !idle.empty()) taken.splice(taken.end(), idle, idle.begin());
    auto found = detector.detect(taken.empty() ? taken.emplace_back(*engine) : taken.front(), images);
    const std::lock_guard lock(mutex);
    idle.splice(idle.begin(), taken);
    return found;
  }
};

struct PlanishDetections {
  struct Object {
    vision::Detection found;
    std::string label;
    PlanishDetection view;  // Of the two above.
  };
  std::deque<std::deque<Object>> images;
};

namespace {

static_assert(sizeof(vision::Keypoint) == 3 * sizeof(float) && sizeof(vision::OrientedBox) == 5 * sizeof(float));

vision::Image image_of(const PlanishImage& given) {
  if (given.path) return vision::load_image(given.path);
  vision::Image image(given.width, given.height);
  const size_t row = size_t{3} * given.width;
  if (given.row_bytes > 0 && given.row_bytes < row)
    throw cli::UsageError(fmt::format("a row of {} pixels does not fit in {} bytes", given.width, given.row_bytes));
  for (int y = 0; y < given.height; ++y) {
    uint8_t* pixels = image.pixel(0, y);
    std::copy_n(required(given.pixels, "pixels") + y * std::max(given.row_bytes, row), row, pixels);
    for (size_t at = 0; given.format == PLANISH_BGR && at < row; at += 3) std::swap(pixels[at], pixels[at + 2]);
  }
  return image;
}

PlanishDetection view_of(const vision::Detection& found, const std::string& label) {
  PlanishDetection view = {.box = {found.box.x1, found.box.y1, found.box.x2, found.box.y2},
                           .score = found.score,
                           .class_id = found.class_id,
                           .label = label.c_str(),
                           .oriented = found.oriented ? &found.oriented->x : nullptr,
                           .keypoints = reinterpret_cast<const float*>(found.keypoints.data()),
                           .keypoint_count = found.keypoints.size()};
  if (const std::optional<vision::Mask>& mask = found.mask) {
    static constexpr uint8_t kNoPixels = 0;
    view.mask = mask->pixels.empty() ? &kNoPixels : mask->pixels.data();
    std::ranges::copy(std::array{mask->left, mask->top, mask->width, mask->height}, view.mask_box);
  }
  return view;
}

}  // namespace

PlanishStatus planish_detector_create(const PlanishModel* model, const char* const* options, PlanishProgress progress,
                                      void* user, PlanishDetector** detector) {
  return create(detector, [&] {
    cli::Grammar grammar;
    vision::DetectOptions detecting;
    cli::add_detector_flags(grammar, detecting);
    cli::OpenModel opened = open_with(*required(model, "model"), options, grammar);
    Blueprint& blueprint = opened.blueprint;
    if (!blueprint.is_engine) blueprint.targets.clear();  // They are for the network alone.
    const vision::Detector made(blueprint, detecting);
    std::unique_ptr<const Engine> built;
    with_progress(progress, user, [&] { built = std::make_unique<Engine>(std::move(blueprint), opened.runtime); });
    return new PlanishDetector{made, std::move(built)};
  });
}

void planish_detector_destroy(PlanishDetector* detector) { delete detector; }

const char* planish_detector_label(const PlanishDetector* detector, size_t class_id) {
  if (!detector || class_id >= detector->detector.names().size()) return nullptr;
  return detector->detector.names()[class_id].c_str();
}

PlanishStatus planish_detect(const PlanishDetector* detector, const PlanishImage* images, size_t count,
                             PlanishDetections** detections) {
  return create(detections, [&] {
    const vision::Detector& recipe = required(detector, "detector")->detector;
    auto all = std::make_unique<PlanishDetections>();
    for (size_t next = 0; next < count;) {
      std::vector<vision::Image> batch;
      while (next < count && std::ssize(batch) < recipe.input().batch)
        batch.push_back(image_of(required(images, "images")[next++]));
      for (std::vector<vision::Detection>& objects : detector->detect(batch)) {
        auto& kept = all->images.emplace_back();
        for (vision::Detection& found : objects) {
          const std::string& label = recipe.names()[found.class_id];
          kept.push_back({std::move(found), label});
          kept.back().view = view_of(kept.back().found, kept.back().label);
        }
      }
    }
    return all.release();
  });
}

const PlanishDetection* planish_detection(const PlanishDetections* detections, size_t image, size_t index) {
  if (!detections || image >= detections->images.size() || index >= detections->images[image].size()) return nullptr;
  return &detections->images[image][index].view;
}

void planish_detections_destroy(PlanishDetections* detections) { delete detections; }
