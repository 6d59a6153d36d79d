// What the element does to each buffer.
#pragma once

#include <gst/video/video.h>

#include "stream/frame.h"
#include "stream/tracker.h"
#include "vision/detector.h"
#include "vision/font.h"

namespace planish::gstreamer {

struct Settings {
  std::string name;  // The element's, which the JSON gives as the source.
  std::string model;
  std::string precision;  // Empty: the model's own.
  RuntimeOptions runtime;
  vision::DetectOptions detector;
  bool track = false;
  bool draw = false;
};

class Filter {
 public:
  // Refuses a model that is no detector. The engine waits for the first frame, to be tuned for its size.
  explicit Filter(Settings settings);

  void set_format(const GstVideoInfo& format);
  // Attaches a region of interest for each object, and returns the frame's line of JSON.
  std::string process(GstBuffer* buffer);

 private:
  using Converter = std::unique_ptr<GstVideoConverter, void (*)(GstVideoConverter*)>;

  void convert(GstBuffer* buffer, vision::Image& image, GstMapFlags access);

  Settings settings_;
  Blueprint blueprint_;
  vision::Detector detector_;
  std::optional<Engine> engine_;
  std::optional<Context> context_;
  GstVideoInfo format_ = {}, rgb_ = {};
  Converter to_rgb_{nullptr, gst_video_converter_free}, from_rgb_{nullptr, gst_video_converter_free};
  stream::Source source_{.kind = stream::Source::Kind::kVideo, .name = settings_.name};
  stream::Frame frame_{.source = &source_, .index = -1};
  stream::Tracker tracker_;
  vision::Font font_;
};

}  // namespace planish::gstreamer
