// Following objects from frame to frame, by their motion alone.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "vision/detection.h"

namespace planish::stream {

// Each track predicts its box at a steady velocity, and takes the detection that overlaps that best. One that finds
// none coasts on for a while, so an object keeps its id through a missed frame or behind another.
class Tracker {
 public:
  // An id for each detection, counted from 1 and never reused. `frame` grows from call to call, with gaps where frames
  // were dropped.
  std::vector<int64_t> update(std::span<const vision::Detection> detections, int64_t frame);

 private:
  struct Track {
    int64_t id = 0;
    int class_id = 0;
    vision::Box box;  // As last seen,
    int64_t frame = 0;
    float dx = 0, dy = 0;  // and its motion in a frame.
    int sightings = 0, misses = 0;
  };

  static float affinity(const Track& track, const vision::Detection& detection, int64_t frame);
  static void correct(Track& track, const vision::Detection& detection, int64_t frame);

  std::vector<Track> tracks_;
  int64_t last_id_ = 0;
};

}  // namespace planish::stream
