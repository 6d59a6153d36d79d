#include "stream/tracker.h"

#include <algorithm>
#include <tuple>

namespace planish::stream {
namespace {

using vision::Box;

constexpr int kMostMisses = 30;
// Boxes are compared with this share of their size added on each side, so that a small, fast object, whose velocity is
// not yet known, still overlaps itself.
constexpr float kMargin = 0.5F;
constexpr float kLeastAffinity = 0.2F;
// A detector wavers between like classes, such as car and truck. That needs a close fit, and loses to the same class.
constexpr float kOtherClassPenalty = 0.5F;
constexpr float kMissPenalty = 0.005F;
// The velocity is the mean of all that were seen, until a new one would weigh less than this.
constexpr float kLeastGain = 0.3F;

Box widened(const Box& box, float dx, float dy) {
  const float x = (box.x2 - box.x1) * kMargin, y = (box.y2 - box.y1) * kMargin;
  return {box.x1 - x + dx, box.y1 - y + dy, box.x2 + x + dx, box.y2 + y + dy};
}

float area(const Box& box) { return std::max(box.x2 - box.x1, 0.0F) * std::max(box.y2 - box.y1, 0.0F); }

}  // namespace

float Tracker::affinity(const Track& track, const vision::Detection& detection, int64_t frame) {
  const auto elapsed = static_cast<float>(frame - track.frame);
  const Box a = widened(track.box, track.dx * elapsed, track.dy * elapsed), b = widened(detection.box, 0, 0);
  const float shared = area({std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)});
  return shared / (area(a) + area(b) - shared) - (track.class_id == detection.class_id ? 0 : kOtherClassPenalty) -
         kMissPenalty * static_cast<float>(track.misses);
}

void Tracker::correct(Track& track, const vision::Detection& detection, int64_t frame) {
  const Box &from = track.box, &to = detection.box;
  if (track.sightings > 0) {
    const float gain = std::max(1 / static_cast<float>(track.sightings), kLeastGain);
    const auto elapsed = static_cast<float>(frame - track.frame);
    track.dx += gain * ((to.x1 + to.x2 - from.x1 - from.x2) / 2 / elapsed - track.dx);
    track.dy += gain * ((to.y1 + to.y2 - from.y1 - from.y2) / 2 / elapsed - track.dy);
  }
  track = {track.id, detection.class_id, to, frame, track.dx, track.dy, track.sightings + 1, 0};
}

std::vector<int64_t> Tracker::update(std::span<const vision::Detection> detections, int64_t frame) {
  std::vector<std::tuple<float, size_t, size_t>> pairs;  // The best come first.
  for (size_t t = 0; t < tracks_.size(); ++t) {
    for (size_t d = 0; d < detections.size(); ++d)
      if (const float fit = affinity(tracks_[t], detections[d], frame); fit >= kLeastAffinity)
        pairs.emplace_back(-fit, t, d);
    ++tracks_[t].misses;
  }
  std::ranges::sort(pairs);

  std::vector<int64_t> ids(detections.size());
  const auto assign = [&](Track& track, size_t d) {
    correct(track, detections[d], frame);
    ids[d] = track.id;
  };
  for (const auto& [misfit, t, d] : pairs)
    if (tracks_[t].misses > 0 && ids[d] == 0) assign(tracks_[t], d);
  for (size_t d = 0; d < ids.size(); ++d)
    if (ids[d] == 0) assign(tracks_.emplace_back(Track{++last_id_}), d);
  std::erase_if(tracks_, [](const Track& track) { return track.misses > kMostMisses; });
  return ids;
}

}  // namespace planish::stream
