// A picture or a frame of video on its way from a source to the results.
#pragma once

#include <optional>

#include "stream/sources.h"
#include "vision/detection.h"
#include "vision/image.h"

namespace planish::stream {

// One with no image marks the end of its source: of a video, or of a picture that could not be read.
struct Frame {
  const Source* source = nullptr;
  std::optional<vision::Image> image;
  std::string problem;  // At an end, what went wrong, if anything did.

  int64_t index = 0;     // Among all that were decoded, so a gap is frames that were dropped or skipped.
  double time = 0;       // In seconds from the source's start.
  double timestamp = 0;  // When a live frame arrived, in Unix time; else 0.
  double rate = 0;       // How many frames of its source come in a second, nominally.
  int64_t count = 1;     // About how many come in all; 0 if there is no telling.

  std::vector<vision::Detection> detections;
  std::vector<int64_t> tracks;  // An id for each detection, if they are tracked.
  std::string saved;            // The annotated file, if there is one.

  bool is_picture() const { return source->kind == Source::Kind::kPicture; }
  bool is_live() const { return timestamp != 0; }
};

}  // namespace planish::stream
